"""Many estimates: an equation for each coordinate, closed over pairs."""
