"""One request, as a batch of one list."""
