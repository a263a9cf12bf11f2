"""The spread of the overlaps between runs, to first order in 1/√n."""
