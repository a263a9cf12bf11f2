"""`optimize`: the schedules of τ and λ that make an objective least."""
