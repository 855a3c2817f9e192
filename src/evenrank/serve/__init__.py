"""A saved policy behind HTTP. Needs the extra `serve`."""
