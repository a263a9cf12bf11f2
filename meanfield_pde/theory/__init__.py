"""The limit in closed form: coefficients, overlaps, learnability and steady states."""
