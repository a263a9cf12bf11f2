"""The law of (x, u) that a result holds, and its functionals."""
