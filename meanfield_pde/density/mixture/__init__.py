"""A prior with too many rows to list: densities at a few nodes, interpolated and mixed."""
