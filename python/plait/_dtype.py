"""Element types, between NumPy's objects and the core's names."""

from typing import Any

import numpy as np

from .base import MXNetError

DTypeLike = Any

# NumPy has no bfloat16. As in MXNet, a record of one field carries its bits.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

# In the order of their codes in files.
_NAMES = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")
CODES = {name: code for code, name in enumerate(_NAMES)} | {"bfloat16": 12}
NUMPY_TYPES: dict[str, Any] = {name: np.dtype(name).type for name in _NAMES} | {
    "bfloat16": BFLOAT16
}
_BY_DTYPE = {np.dtype(numpy_type): name for name, numpy_type in NUMPY_TYPES.items()}


def dtype_name(dtype: DTypeLike) -> str:
    """The core's name for anything that NumPy takes as a dtype. None is float32."""
    if dtype is None:
        return "float32"
    if isinstance(dtype, str) and dtype in CODES:
        return dtype
    try:
        return _BY_DTYPE[np.dtype(dtype)]
    except (KeyError, TypeError):
        raise MXNetError(f"the dtype must be one of {', '.join(CODES)}, got {dtype!r}") from None


def exactly(number: Any) -> Any:
    """Python's float for one of NumPy's, whose text is shorter than its value. Others stay."""
    return float(number) if isinstance(number, np.floating) else number
