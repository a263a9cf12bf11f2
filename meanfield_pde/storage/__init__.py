"""Results as datasets: their layout, their record of how they were made, and netCDF."""
