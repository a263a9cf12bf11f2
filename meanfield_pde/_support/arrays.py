"""Names for array types, and the conversion of users' arrays to NumPy's."""

import math
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.limits import require_memory

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Complexes = NDArray[np.complex128]
Booleans = NDArray[np.bool_]

_DEEPEST_LIST = 8  # no argument has more axes, and a list may hold itself


def for_a_kernel(array: Floats) -> Floats:
    """Return the array writable and in C order, so that a kernel is compiled for it only once."""
    return array if array.flags.carray else array.copy()


def largest(array: Floats) -> float:
    """Return the largest size of an entry, or NaN if there is one.

    The march asks this of tiny matrices at every stage, where NumPy's `max` is three times as slow.
    """
    sizes = abs(array)
    return float(sizes.item(sizes.argmax()))


@cache
def off_diagonal(k: int) -> Floats:
    """Return the matrix with 0 on its diagonal and 1 elsewhere."""
    return 1 - np.eye(k)


def as_array(value: Any) -> NDArray[Any]:
    """Return a user's array, tensor, table or list of them in one of NumPy's native types.

    An array that NumPy can read is not copied. Narrower floats, such as bfloat16, become float32,
    missing or masked entries NaN, and a sparse matrix full. The caller checks the dtype, since what
    is not numbers stays as it is. Uneven lists raise a ValueError or a TypeError, as in NumPy.
    """
    return _converted(value, _DEEPEST_LIST)


def _converted(value: Any, depth: int) -> NDArray[Any]:
    if isinstance(value, list | tuple) and depth:
        if not set(map(type, value)) <= {float, int}:
            value = [_converted(entry, depth - 1) for entry in value]
    elif hasattr(value, "detach"):
        value = _from_torch(value)
    elif hasattr(value, "isna") and hasattr(value, "to_numpy"):
        value = _from_pandas(value)
    elif hasattr(value, "toarray"):
        _require_room(value)
        value = value.toarray()
    elif np.ma.is_masked(value):
        value = np.where(value.mask, np.nan, value.data)
    array = np.asarray(value)
    if array.dtype.isbuiltin == 2 and np.can_cast(array.dtype, np.float32):  # ml_dtypes', for JAX
        return array.astype(np.float32)
    if array.dtype == object and all(map(_is_number, array.flat)):
        return array.astype(float)
    return array


def _require_room(sparse: Any) -> None:
    what = f"A sparse matrix of shape {tuple(sparse.shape)}, written in full,"
    require_memory(8 * math.prod(sparse.shape), what, "give a smaller one")


def _from_torch(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if "sparse" in str(getattr(tensor, "layout", "")):
        _require_room(tensor)
        tensor = tensor.to_dense()
    try:
        return tensor.numpy()
    except TypeError:  # a float that NumPy lacks
        return tensor.float().numpy()


def _from_pandas(table: Any) -> Any:
    """Convert a table's nullable columns, of whose entries NumPy would make objects."""
    dtypes = list(table.dtypes) if table.ndim == 2 else [table.dtype]
    is_nullable = not all(isinstance(dtype, np.dtype) for dtype in dtypes)
    kinds = {dtype.kind for dtype in dtypes}
    if is_nullable and kinds <= set("iuf"):
        return table.to_numpy(float, na_value=np.nan)
    return table.to_numpy(bool) if kinds == {"b"} and not table.isna().any(axis=None) else table


def _is_number(entry: Any) -> bool:
    if isinstance(entry, int):
        return not isinstance(entry, bool) and entry.bit_length() < np.finfo(float).maxexp
    return isinstance(entry, Real | Decimal)


def unbounded(edges: Floats) -> Floats:
    """Return the edges, with a bin at either end for all that lies beyond them."""
    return np.concatenate([[-np.inf], edges, [np.inf]])
