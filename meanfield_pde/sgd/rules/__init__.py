"""The update rules that the simulator runs: a file for each algorithm."""
