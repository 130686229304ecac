"""The `MXNDList` functions."""

from ctypes import POINTER, byref, c_char_p, c_float, c_uint32, c_void_p

import numpy as np
import pytest

from benchmark.runners.c_api import ApiError
from support.c_models import draw, file_bytes, library


def read(content, extra=0):
    """Every key and array in a file, and what comes of asking for `extra` more."""
    handle, count, entries = c_void_p(), c_uint32(), []
    library().MXNDListCreate(content, len(content), byref(handle), byref(count))
    try:
        for i in range(count.value + extra):
            key, data, shape, rank = c_char_p(), POINTER(c_float)(), POINTER(c_uint32)(), c_uint32()
            library().MXNDListGet(handle, i, *map(byref, (key, data, shape, rank)))
            array = np.ctypeslib.as_array(data, shape[: rank.value])
            entries.append((key.value.decode(), array.tolist()))
    finally:
        library().MXNDListFree(handle)
    return entries


def test_a_mean_image():
    assert read(file_bytes({"mean_img": draw((3, 4, 2))})) == [
        ("mean_img", draw((3, 4, 2)).tolist())
    ]


def test_unnamed_arrays_of_any_dtype_come_as_floats():
    content = file_bytes([np.uint8([[1, 200]]), np.float64([0.5])])
    assert read(content) == [("", [[1, 200]]), ("", [0.5])]


def test_an_index_past_the_end():
    with pytest.raises(ApiError, match=r"has 1 array\(s\), numbered from 0, got 1"):
        read(file_bytes([draw(2)]), extra=1)


def test_a_file_that_is_cut_off():
    with pytest.raises(ApiError, match=r"cannot load the list .*cut off"):
        read(file_bytes([draw(20)])[:-30])
