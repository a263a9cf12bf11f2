"""Names for array types, and the conversion of users' arrays to NumPy's."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Complexes = NDArray[np.complex128]
Booleans = NDArray[np.bool_]

_DEEPEST_LIST = 8  # no argument has more axes, and a list may hold itself


def as_array(value: Any) -> NDArray[Any]:
    """Return a user's array, tensor, table or list of them in one of NumPy's own types.

    An array that NumPy can read is not copied. Narrower floats, such as bfloat16, become float32,
    and pandas' missing entries NaN. The caller checks the dtype, since what is not numbers stays
    as it is. Uneven lists raise a ValueError or a TypeError, as in `np.asarray`.
    """
    return _converted(value, _DEEPEST_LIST)


def _converted(value: Any, depth: int) -> NDArray[Any]:
    if isinstance(value, list | tuple) and depth:
        if not set(map(type, value)) <= {float, int}:
            value = [_converted(entry, depth - 1) for entry in value]
    elif hasattr(value, "detach") and hasattr(value, "is_floating_point"):
        value = _from_torch(value)
    elif hasattr(value, "isna") and hasattr(value, "to_numpy"):
        value = _from_pandas(value)
    array = np.asarray(value)
    if array.dtype.isbuiltin == 2 and np.can_cast(array.dtype, np.float32):  # ml_dtypes', for JAX
        return array.astype(np.float32)
    if array.dtype == object and all(map(_is_number, array.flat)):
        return array.astype(float)
    return array


def _from_torch(tensor: Any) -> Any:
    tensor = tensor.detach().cpu().to_dense()
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)


def _from_pandas(table: Any) -> Any:
    """NumPy would make an object of each entry of a nullable column."""
    dtypes = list(table.dtypes) if table.ndim == 2 else [table.dtype]
    is_nullable = not all(isinstance(dtype, np.dtype) for dtype in dtypes)
    kinds = {dtype.kind for dtype in dtypes}
    if is_nullable and kinds <= set("iuf"):
        return table.to_numpy(float, na_value=np.nan)
    return table.to_numpy(bool) if kinds == {"b"} else table


def _is_number(entry: Any) -> bool:
    if isinstance(entry, int):
        return not isinstance(entry, bool) and entry.bit_length() < np.finfo(float).maxexp
    return isinstance(entry, Real | Decimal)
