"""What every layer may use: checks, limits, compilation, threads and small numerical tools."""
