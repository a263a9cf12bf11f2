"""The density over time: a method's steps, under control of their error."""
