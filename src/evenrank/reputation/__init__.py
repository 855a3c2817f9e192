"""Ratings to scores: a file per method, reputation independence, and their kernels."""
