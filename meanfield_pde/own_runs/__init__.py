"""Runs from a user's code, checked and made a result."""
