"""Runs at rising resolutions, and the error that the distances between them show."""
