"""The ODE that the overlaps Q obey when there is no penalty."""
