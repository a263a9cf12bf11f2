"""Where the estimates end: steady states, competition, the staircase, learnability and basins."""
