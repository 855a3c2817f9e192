"""Tables and arrays of many lists, with their summaries and reasons."""
