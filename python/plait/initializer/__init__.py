"""First values for parameters. Also known as `mx.init`."""

from ._base import InitDesc, Initializer, alias, create, register
from ._by_name import Load, Mixed
from ._constant import Bilinear, Constant, One, Zero
from ._random import MSRAPrelu, Normal, Orthogonal, Uniform, Xavier
from ._recurrent import FusedRNN, LSTMBias

__all__ = [
    "Bilinear",
    "Constant",
    "FusedRNN",
    "InitDesc",
    "Initializer",
    "LSTMBias",
    "Load",
    "MSRAPrelu",
    "Mixed",
    "Normal",
    "One",
    "Orthogonal",
    "Uniform",
    "Xavier",
    "Zero",
    "alias",
    "create",
    "register",
]
