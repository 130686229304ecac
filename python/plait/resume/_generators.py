"""The random generators that a whole process shares."""

import random
from typing import Any, TypeAlias

import numpy as np

from .. import _core

States: TypeAlias = dict[str, Any]


def capture() -> States:
    """Plait's generator serves every device. States can be compared with `==`."""
    numpy: Any = np.random.get_state(legacy=False)  # noqa: NPY002
    return {"plait": _core.get_random_state(), "numpy": _listed(numpy), "python": random.getstate()}


def restore(states: States) -> None:
    _core.set_random_state(states["plait"])
    np.random.set_state(states["numpy"])  # noqa: NPY002
    random.setstate(states["python"])


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
