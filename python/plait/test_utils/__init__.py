"""Checks and random data for your own tests. A check that fails raises `AssertionError`."""

from . import _compare, _consistency, _data, _graphs, _settings
from ._compare import *  # noqa: F403
from ._consistency import *  # noqa: F403
from ._data import *  # noqa: F403
from ._graphs import *  # noqa: F403
from ._settings import *  # noqa: F403

__all__: list[str] = []
__all__ += _compare.__all__
__all__ += _consistency.__all__
__all__ += _data.__all__
__all__ += _graphs.__all__
__all__ += _settings.__all__
