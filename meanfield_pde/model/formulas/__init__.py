"""Formulas that a user types: their operations, their parser, and where they are not smooth."""
