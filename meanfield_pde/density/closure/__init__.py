"""Many estimates: each coordinate's own equation, closed over pairs."""
