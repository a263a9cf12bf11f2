"""Finite volumes on graded tensor grids, for any `Equation`. Nothing here knows of ICA."""
