"""Runs of the diffusion that SGD follows at finite n, many samples to a step.

A group of runs steps together, each at its own time, and every array has their axis first. Kernels
do the work on the n coordinates and on the samples, and NumPy the algebra of the small matrices.
"""
