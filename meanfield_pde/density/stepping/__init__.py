"""One run through time at one resolution: its driver, its steps, and what it watches for."""
