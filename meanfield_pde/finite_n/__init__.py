"""The theory at a finite n: the spread of the overlaps, and whole runs by long steps."""
