"""Training and prediction with a symbolic network. Also known as `mx.mod`."""

from ._base import BaseModule
from ._bucketing import BucketingModule
from ._module import Module
from ._python import PythonLossModule, PythonModule
from ._sequential import SequentialModule

__all__ = [
    "BaseModule",
    "BucketingModule",
    "Module",
    "PythonLossModule",
    "PythonModule",
    "SequentialModule",
]
