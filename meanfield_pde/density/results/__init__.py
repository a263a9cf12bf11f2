"""The solver's result as a dataset, and the state in it from which a later call goes on."""
