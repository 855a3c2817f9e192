"""Candidates from tables or arrays, as cleaned lists."""
