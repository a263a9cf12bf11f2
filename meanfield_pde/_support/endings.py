"""The formats that the endings of file names promise."""

from pathlib import Path

NETCDF = frozenset({"nc", "nc4", "cdf", "netcdf", "h5", "hdf5"})

# A list of what is refused, since a name such as run-0.1 or sparse.l1 promises nothing.
_KNOWN = NETCDF | {
    ending
    for family in (
        "csv tsv tab txt text md rst tex log html htm xml json jsonl ndjson yaml yml toml",
        "npy npz mat mtx pkl pickle joblib pt pth safetensors rds rda rdata jld jld2 zarr",
        "xls xlsx xlsm ods parquet pq feather arrow orc avro dta sav db sqlite sqlite3 sql",
        "fits grib grib2 vtk vtu msgpack",
        "png jpg jpeg gif bmp tif tiff webp avif svg svgz pdf ps eps pgf fig mp4 mov avi mkv webm",
        "zip gz tgz bz2 xz zst tar 7z rar doc docx odt rtf ppt pptx py ipynb jl sh",
    )
    for ending in family.split()
}


def misleading_ending(file: Path, fitting: frozenset[str]) -> str | None:
    """The name's ending, if it promises a format and is not among the `fitting` ones."""
    _, dot, ending = file.name.rstrip(". ").rpartition(".")
    return dot + ending if dot and ending.lower() in _KNOWN - fitting else None
