"""A file's format, told by its first bytes and never by its name."""

import re
import struct

_AS_CSV = "save the matrix as CSV"
_UNPACK = "unpack it first"
# Each pattern is long enough that no title or header of a text file matches it. The first counts.
_NOT_READ = [
    (rb"PK\x03\x04.{26}[^\0]*\.npy", "a NumPy .npz archive", "save the matrix with numpy.save"),
    (rb"PK\x03\x04.*opendocument", "an OpenDocument file, such as an .ods spreadsheet", _AS_CSV),
    (
        rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/)",
        "an Office file, such as an .xlsx spreadsheet",
        _AS_CSV,
    ),
    (rb"PK\x03\x04|PK\x05\x06", "a zip archive or a spreadsheet", f"{_UNPACK}, or {_AS_CSV}"),
    (rb"\xd0\xcf\x11\xe0", "an Office file, such as an .xls spreadsheet", _AS_CSV),
    (rb"\x1f\x8b", "compressed with gzip", f"{_UNPACK}, or if it is R's, {_AS_CSV}"),
    (rb"BZh[1-9]1AY&SY", "compressed with bzip2", _UNPACK),
    (rb"\xfd7zXZ\0", "compressed with xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (
        rb"\x80[\x02-\x05]|c(numpy|copy_reg|pandas)[\w.]*\n\w+\n[pq]|\([ld]p0\n|[\]}]q\0",
        "a Python pickle, which could run code",
        "save the matrix with numpy.save",
    ),
    (rb"Octave-1-[LB]", "in Octave's binary format", "save it with save -v7 or save -text"),
    (
        rb"\x89HDF\r\n",
        "HDF5 (netCDF-4, or Octave's -hdf5) without MATLAB's header",
        f"{_AS_CSV} or .npy, or in Octave with save -v7",
    ),
    (rb"CDF[\x01\x02\x05]", "a netCDF file", _AS_CSV),
    (rb"PAR1\x15", "a Parquet file", _AS_CSV),
    (rb"ARROW1\0", "an Arrow or Feather file", _AS_CSV),
    (rb"RD[ABX][23]\n|X\n\0\0\0", "an R data file", "save the matrix with write.csv"),
    (rb"%PDF-\d", "a PDF document", _AS_CSV),
    (rb"\{\\rtf", "a rich text (RTF) document", "save it as plain text"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)", "XML or HTML", _AS_CSV),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the file with git lfs pull"),
]


def foreign_format(start: bytes) -> tuple[str, str] | None:
    """Return the name of a file's format and the remedy, if that format is known and not read."""
    for signature, kind, remedy in _NOT_READ:
        if re.match(signature, start, re.DOTALL):
            return kind, remedy
    return None


def is_npy(start: bytes) -> bool:
    return start.startswith(b"\x93NUMPY")


def is_mat(start: bytes) -> bool:
    """Return whether a file is MATLAB's. From version 5 on, bytes 124 to 127 say so."""
    return (
        start[124:128] in (b"\0\1IM", b"\1\0MI", b"\0\2IM", b"\2\0MI")
        or (start.startswith(b"MATLAB") and b"\0" in start)
        or any(_is_mat4(start, order) for order in "<>")
    )


def _is_mat4(start: bytes, order: str) -> bool:
    """Return whether a file begins with version 4's five integers, which no text would give."""
    if len(start) < 20:
        return False
    kind, rows, columns, imaginary, name_length = struct.unpack_from(f"{order}5i", start)
    return (
        bool(re.fullmatch("[01]0[0-5][0-2]", f"{kind:04}"))
        and min(rows, columns) >= 0
        and imaginary in (0, 1)
        and 0 < name_length < 4096
    )
