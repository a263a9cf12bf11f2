"""The theory of each online algorithm, and the Fokker–Planck equation that it gives."""
