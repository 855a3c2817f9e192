"""Ratings to scores: the methods, the queues for review, and the board."""
