"""Candidates to lists: the catalogue, users' tolerances, a file per method, and kernels."""
