"""The expectations of a rule that has no closed form, by cubature."""
