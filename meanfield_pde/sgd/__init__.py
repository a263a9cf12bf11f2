"""The simulator: the algorithm as written, with no use of the theory."""
