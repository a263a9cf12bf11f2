"""Studies that are built on the computing calls."""
