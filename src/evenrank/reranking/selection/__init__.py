"""Valuing and picking: the kernels that every route runs."""
