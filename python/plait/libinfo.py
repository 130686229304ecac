"""Where the C predict API is installed."""

from pathlib import Path

from ._core import __version__

__all__ = ["__version__", "find_include_path", "find_lib_path"]

_PACKAGE = Path(__file__).resolve().parent


def find_lib_path() -> list[str]:
    """A list of one path: that of the library with the `MXPred` functions."""
    return [str(_PACKAGE / "libplait_predict.so")]


def find_include_path() -> str:
    """The folder that holds `plait/c_predict_api.h` and its twin `mxnet/c_predict_api.h`."""
    return str(_PACKAGE / "include")
