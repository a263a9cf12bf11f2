"""The expectations of ICA's score f, in closed form or by a Fourier series."""
