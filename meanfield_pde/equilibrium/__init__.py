"""Steady states of one estimate: Gibbs densities, their folds and their stability."""
