"""What a solver is given: the form of an equation, and the equation of online ICA."""
