"""Ids as 64-bit keys, and keys as positions."""
