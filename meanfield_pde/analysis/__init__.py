"""Questions about the dynamics, answered from the solvers' trajectories and results."""
