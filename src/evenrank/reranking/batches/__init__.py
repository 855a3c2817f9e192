"""Tables and arrays of many lists, with their checks and summaries."""
