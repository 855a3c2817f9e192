"""The opening sentences of an audit of lists, with the weightiest first."""
