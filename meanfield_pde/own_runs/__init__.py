"""Runs from a user's own code, checked and made a result."""
