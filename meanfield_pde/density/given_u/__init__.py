"""The density given any u, from the linear equation along the coefficients that a result keeps."""
