"""The ways to weigh ratings, a file each, and the interface that they share."""
