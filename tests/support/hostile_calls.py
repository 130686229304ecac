"""Makes hostile calls of an operator, by spoiling the table's rows."""

import contextlib
import dataclasses
import functools
import math
import zlib
from dataclasses import dataclass

import numpy as np

import plait as mx
from plait._attributes import parse_attribute
from support.hostile_child import Call, Input
from support.operator_calls import find_operator
from support.operator_cases import all_cases

DTYPES = ["float16", "bfloat16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]
# Nothing lies between small and too large to allocate, so no honest call takes long.
SMALL = [0, 1, 2, 3, 5, 33, -1, -2, -3, -5, -33]
HUGE = [2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**62, 2**63 - 1, -(2**31), -(2**62), -(2**63)]
REALS = [math.nan, math.inf, -math.inf, 1e30, -1e30, 1e300, 1e-40, 0.5, -0.5]
JUNK = [None, "", "junk", (), (None,), 1.5, 2**64, (1,) * 40]
LARGEST_ROW = 4096
GUESSES = 40


@dataclass
class Chooser:
    rng: np.random.Generator

    def __call__(self, options):
        return options[self.rng.integers(len(options))]

    def integer(self):
        return self(self([SMALL, HUGE]))

    def real(self):
        return self(self([SMALL, HUGE, REALS]))


def hostile_calls(name, seed, repeats):
    """Spoils so many calls in each way that there is, and some of them in other ways too."""
    choose = Chooser(np.random.default_rng([zlib.crc32(name.encode()), seed]))
    op = mx._core.describe_operator(name)
    attributes = [parse_attribute(a.name, a.summary, a.doc) for a in op.attrs]
    own, covering = _rows()[name]
    sound = [*map(_call_of, own)] or _guess_calls(op, attributes, covering, choose)
    spoilers = [functools.partial(_spoil_attribute, a) for a in attributes if a.name != "ctx"]
    if op.inputs:
        spoilers += [_spoil_rank, _spoil_extent, _spoil_dtype, _spoil_elements] * 2 + [_drop_input]
    if any(port.is_list for port in op.inputs):
        spoilers.append(_repeat_input)
    for turn in range(repeats * len(spoilers)):
        call = choose(sound)
        call = dataclasses.replace(call, inputs=list(call.inputs), attrs=dict(call.attrs))
        further = [choose(spoilers) for _ in range(choose([0, 0, 1, 2]))]
        for spoil in [spoilers[turn % len(spoilers)], *further]:
            spoil(call, choose)
        yield call


def operators_with_rows():
    return sorted(_rows())


@functools.cache
def _rows():
    """For each operator: its own rows, and those whose gradients run it. Small ones, if any."""
    rows = {}
    for case in all_cases():
        for name in (case.op, *case.covers):
            own, covering = rows.setdefault(mx._core.describe_operator(name).name, ([], []))
            (own if name == case.op else covering).append(case)
    return {name: [_smallest(cases) for cases in groups] for name, groups in rows.items()}


def _smallest(cases):
    sizes = [sum(math.prod(x.shape) for x in case.inputs) for case in cases]
    limit = max(LARGEST_ROW, min(sizes, default=0))
    return [case for case, size in zip(cases, sizes, strict=True) if size <= limit]


def _inputs_of(case):
    return [Input(x, x.dtype.name) for x in case.draw("float32")]


def _call_of(case):
    return Call(case.op, _inputs_of(case), dict(case.attrs), case.differentiable)


def _guess_calls(op, attributes, cases, choose):
    """Calls of an internal operator, from the arrays and attributes of rows that it serves."""
    guesses = []
    for case in [choose(cases) for _ in range(3)]:
        with np.errstate(all="ignore"):
            outputs = case.reference(*case.draw("float64"))
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        arrays = _inputs_of(case) + [Input(np.asarray(y), "float32") for y in outputs]
        attrs = {a.name: _plausible(a, choose) for a in attributes if a.is_required}
        attrs |= {a.name: case.attrs[a.name] for a in attributes if a.name in case.attrs}
        count = len(op.inputs)
        with contextlib.suppress(mx.MXNetError):
            count = len(find_operator(mx.sym, op.name)(**attrs).list_inputs())
        inputs = ([choose(arrays) for _ in range(count)] for _ in range(GUESSES))
        guesses += [Call(op.name, chosen, attrs, differentiate=False) for chosen in inputs]
    return [call for call in guesses if _shapes_agree(call)] or guesses


def _shapes_agree(call):
    inputs = [mx.sym.var(f"x{i}", shape=x.values.shape) for i, x in enumerate(call.inputs)]
    try:
        find_operator(mx.sym, call.op)(*inputs, **call.attrs).infer_shape_partial()
    except mx.MXNetError:
        return False
    return True


def _plausible(attribute, choose):
    if attribute.choices:
        return choose(attribute.choices)
    return "float32" if attribute.kind == "dtype" else choose([1, 2])


def _spoil_attribute(attribute, call, choose):
    if choose(range(12)) == 0:
        value = choose(JUNK)
    elif attribute.kind.startswith("tuple"):
        item = choose.integer if "int" in attribute.kind else choose.real
        value = _spoiled_tuple(call.attrs.get(attribute.name, attribute.default), item, choose)
    else:
        value = {
            "boolean": lambda: choose([False, True]),
            "choice": lambda: choose(attribute.choices),
            "dtype": lambda: choose(DTYPES),
            "float": choose.real,
        }.get(attribute.kind, choose.integer)()
    call.attrs[attribute.name] = value


def _spoiled_tuple(old, item, choose):
    items = list(old) if isinstance(old, tuple | list) else []
    if not items or choose(range(4)) == 0:
        items = [choose([1, 2]) for _ in range(choose(range(1, 6)))]
    if choose(range(3)) == 0:
        return (item(),) * len(items)
    items[choose(range(len(items)))] = item()
    return tuple(items)


def _change_inputs(call, choose, change):
    """Changes one input, or all alike, which gets past the checks that they agree."""
    places = range(len(call.inputs))
    for place in places if not places or choose([False, True]) else [choose(places)]:
        call.inputs[place] = change(call.inputs[place])


def _resized(x, shape):
    """Only an empty array keeps a huge extent."""
    if math.prod(shape) > 64 * max(LARGEST_ROW, x.values.size):
        return x
    if math.prod(n or 1 for n in shape) >= 2**59:  # NumPy refuses these, even when empty.
        return x
    values = x.values if x.values.size else np.ones(1)
    return dataclasses.replace(x, values=np.resize(values, math.prod(shape)).reshape(shape))


def _spoil_rank(call, choose):
    change = choose(
        [
            lambda shape: (),
            lambda shape: shape[1:],
            lambda shape: shape[:-1],
            lambda shape: (2, *shape),
            lambda shape: (*shape, 1),
            lambda shape: (1,) * 7 + shape,
        ]
    )
    _change_inputs(call, choose, lambda x: _resized(x, change(x.values.shape)))


def _spoil_extent(call, choose):
    old = choose([n for x in call.inputs for n in x.values.shape] or [1])
    new = choose([0, 0, 1, old + 1, max(old - 1, 0), 2 * old])
    other = choose([None, None, 2**40]) if new == 0 else None

    def change(x):
        shape = [new if n == old else n for n in x.values.shape]
        if other and 0 in shape and any(shape):
            shape[choose([i for i, n in enumerate(shape) if n])] = other
        return _resized(x, shape)

    _change_inputs(call, choose, change)


def _spoil_dtype(call, choose):
    dtype = choose(DTYPES)
    _change_inputs(call, choose, lambda x: dataclasses.replace(x, dtype=dtype))


def _spoil_elements(call, choose):
    def change(x):
        values = x.values.astype(np.float64)
        if values.size:
            values[choose.rng.random(values.shape) < choose([0.3, 1])] = choose.real()
            values.flat[choose(range(values.size))] = choose.real()
        return dataclasses.replace(x, values=values)

    _change_inputs(call, choose, change)


def _drop_input(call, choose):
    call.inputs = call.inputs[:-1]


def _repeat_input(call, choose):
    call.inputs += call.inputs[-1:]
