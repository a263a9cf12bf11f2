"""The compiled parts of a step. They are kept small and flat, so that they compile in seconds."""
