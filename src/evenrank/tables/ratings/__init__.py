"""Ratings, checked, with their raters' groups and trust."""
