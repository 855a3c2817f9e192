"""Speed, memory and quality, measured beside peers. `make bench` runs the speed table."""
