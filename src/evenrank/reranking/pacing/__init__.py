"""Prices that follow traffic, and replays of a log."""
