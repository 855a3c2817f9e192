"""Files and frames in, checked tables out; ids to positions and back; writing."""
