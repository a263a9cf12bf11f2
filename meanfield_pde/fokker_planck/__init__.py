"""The finite-volume Fokker–Planck solver."""
