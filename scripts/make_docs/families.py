"""What the registry does not say of an operator, and its test rows do: its family and its gradient.

So a new operator needs no entry here, unless its rows start a new file.
"""

import runpy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import plait as mx
from support.operator_calls import call_symbolic
from support.operator_cases import Case

from . import DOCS


class Family(NamedTuple):
    page: str
    title: str
    #: The files in tests/operator/cases that hold its rows.
    files: str


FAMILIES = [
    Family("elementwise", "Element-wise", "activations complex elementwise"),
    Family("shapes", "Shapes, slices and indexing", "indexing sparse tensor"),
    Family("reductions", "Reductions, scans and sorting", "ordering reductions scans"),
    Family("linalg", "Linear algebra and attention", "linalg"),
    Family("layers", "Layers and products", "images layers normalization row_layers sampling"),
    Family("losses", "Softmax and losses", "costs losses many_classes softmax structured"),
    Family("sequences", "Sequences and recurrent layers", "grids recurrent sequences"),
    Family("vision", "Boxes, regions and samplers", "boxes regions warps"),
    Family("image", "Image augmentation", "image"),
    Family("random", "Random draws and densities", "distributions"),
    Family("updates", "Optimizer updates", "optimizers"),
]
# Operators that have no row of their own, and the file whose family they join.
_WITHOUT_ROWS = {"Custom": "layers", "reset_arrays": "optimizers"}
# Gradients that no row shows.
_GRADIENTS = {
    "Custom": "what its `backward` gives",
    "_sample_multinomial": "that of the second output, with `get_prob`",
    "reset_arrays": "none",
}


def rows_by_operator() -> dict[str, tuple[Family, list[Case]]]:
    family_of = {file: family for family in FAMILIES for file in family.files.split()}
    found = {name: (family_of[file], []) for name, file in _WITHOUT_ROWS.items()}
    for file, family in family_of.items():
        for case in runpy.run_path(str(DOCS.parent / f"tests/operator/cases/{file}.py"))["CASES"]:
            name = mx._core.describe_operator(case.op).name
            found.setdefault(name, (family, []))[1].append(case)
    return found


def describe_gradient(name: str, cases: Sequence[Case]) -> str:
    """What a backward pass through an operator's rows gives."""
    if name in _GRADIENTS:
        return _GRADIENTS[name]
    calls = [case for case in cases if case.inputs]
    try:
        if any(map(_gives_gradient, calls)):
            return "yes"
    except mx.MXNetError as error:
        if "has no gradient" not in str(error):
            raise
        return "none"
    return "zero" if calls else "none"


def _gives_gradient(case: Case) -> bool:
    call = (mx, case.op, case.attrs, case.draw("float32"), case.train)
    rng = case.rng("heads")
    heads = [np.asarray(rng.uniform(1, 9, y.shape), y.dtype) for y in call_symbolic(*call).outputs]
    return any(np.any(gradient) for gradient in call_symbolic(*call, heads).gradients)
