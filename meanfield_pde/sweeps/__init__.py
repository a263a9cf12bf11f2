"""One call over a grid of problems."""
