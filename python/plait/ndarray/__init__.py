"""Arrays, and every operator as a function of arrays."""

from typing import TYPE_CHECKING

from .._operators import Namespace as _Namespace
from . import _dlpack, _functions, _internal, contrib, image, linalg, op, random, sparse, utils  # noqa: F401
from ._call import make_function as _make_function
from ._dlpack import *  # noqa: F403
from ._functions import *  # noqa: F403
from ._groups import generate, recurrent_group
from ._mixed import mixed
from .ndarray import NDArray, array
from .utils import load, load_frombuffer, save

__all__ = ["NDArray", "array", "load", "load_frombuffer", "mixed", "save"]
__all__ += ["contrib", "image", "linalg", "op", "random", "sparse", "utils"]
__all__ += _dlpack.__all__ + _functions.__all__
__all__ += ["generate", "recurrent_group"]

if TYPE_CHECKING:
    from .._stubs.ndarray_op import *  # noqa: F403
else:
    _operators = _Namespace(globals(), _make_function)
    __getattr__ = _operators.get
    __dir__ = _operators.dir
    __all__ += _operators.names
