"""Runs calls that may crash or hang, in a process of their own with little memory."""

import multiprocessing
import os
import re
import resource
from dataclasses import dataclass

import numpy as np

import plait as mx
from support.operator_calls import find_operator

SECONDS_FOR_A_CALL = 20
MEMORY_LIMIT = 1 << 30
MARGIN = 64
LARGEST_CHECKED = 1 << 18


@dataclass(frozen=True)
class Input:
    values: np.ndarray
    dtype: str

    def __str__(self):
        values = self.values.ravel().tolist()
        listed = str(values) if len(values) <= 60 else f"{str(values[:60])[:-1]}, ...]"
        return f"{self.dtype} of shape {self.values.shape}: {listed}"


@dataclass
class Call:
    op: str
    inputs: list[Input]
    attrs: dict
    differentiate: bool

    def __str__(self):
        arguments = [f"x{i}" for i in range(len(self.inputs))]
        arguments += [f"{key}={value!r}" for key, value in self.attrs.items()]
        inputs = [f"\n    x{i} is {x}" for i, x in enumerate(self.inputs)]
        return f"{self.op}({', '.join(arguments)}){''.join(inputs)}"


def find_faults(calls, device, run=None):
    """Describes each call that goes wrong, up to the first that ends or stalls the child.

    `run(call)` stands in for the calls of the operator.
    """
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["plait", "pytest", "numpy.testing"])
    ours, theirs = processes.Pipe(duplex=False)
    child = processes.Process(target=_serve, args=(calls, device, run, theirs), daemon=True)
    child.start()
    theirs.close()
    faults = []
    with ours:
        for call in calls:
            if not ours.poll(SECONDS_FOR_A_CALL):
                faults.append(f"{call}\n  hangs")
                break
            try:
                faults += [f"{call}\n  {fault}" for fault in ours.recv()]
            except EOFError:
                child.join()
                faults.append(f"{call}\n  ends the process with status {child.exitcode}")
                break
    child.kill()
    child.join()
    return faults


def _serve(calls, device, run, pipe):
    os.environ["PLAIT_NUM_THREADS"] = "2"  # Stacks count against the limit.
    os.environ["PLAIT_EMULATOR_MEMORY"] = str(MEMORY_LIMIT // 4)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with mx.Context(device), np.errstate(all="ignore"):
        mx.nd.ones(1).wait_to_read()
        limit = _data_bytes() + MEMORY_LIMIT
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        for call in calls:
            ways = [run] if run else [_run_on_arrays, _run_in_a_graph]
            pipe.send([fault for way in ways if (fault := _fault_of(way, call))])


def _data_bytes():
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[5]) * resource.getpagesize()


def _fault_of(way, call):
    name = re.escape(mx._core.describe_operator(call.op).name)
    try:
        try:
            way(call)
        finally:
            mx.nd.waitall()
    except mx.MXNetError as error:
        # An executor's memory belongs to no one operator.
        in_bind = "|^out of memory" if way is _run_in_a_graph else ""
        if not re.search(rf"\[{name}\]|node '{name}{in_bind}", str(error)):
            return f"raises an error that does not name it: {error}"
    except Exception as error:
        return f"raises {type(error).__name__}: {error}"
    return None


class Margins:
    """Makes arrays that lie between margins of one value, to show what strays outside them."""

    def __init__(self, value):
        self._value = value
        self._wholes = []

    def around(self, values, dtype):
        margin = np.full(MARGIN, self._value)
        padded = np.concatenate([margin, values.ravel(), margin])
        whole = mx.nd.array(padded, dtype="float32" if dtype == "bfloat16" else dtype)
        if dtype == "bfloat16":
            whole = mx.nd.Cast(whole, dtype=dtype)
        self._wholes.append((whole, self._margins_of(whole)))
        return mx._core.reshaped(mx._core.rows(whole, MARGIN, MARGIN + values.size), values.shape)

    def inputs(self, call):
        return [self.around(x.values, x.dtype) for x in call.inputs]

    def like(self, array):
        return self.around(np.full(array.shape, self._value), array._dtype)

    def check(self):
        for whole, before in self._wholes:
            assert self._margins_of(whole) == before, "it writes outside an array"

    @staticmethod
    def _margins_of(whole):
        values = whole.asnumpy()
        return values[:MARGIN].tobytes(), values[-MARGIN:].tobytes()


def _is_small(array):
    return (
        array.size <= LARGEST_CHECKED and np.prod(np.maximum(array.shape, 1), dtype=float) < 2**59
    )


def _run_on_arrays(call):
    """Twice, amid different values, which shows in the results if it reads or leaves any."""

    def run(margins, like=()):
        mx.random.seed(0)
        out = {"out": [margins.like(y) for y in like]} if like else {}
        outputs = find_operator(mx.nd, call.op)(*margins.inputs(call), **call.attrs, **out)
        mx.nd.waitall()
        margins.check()
        return [outputs] if isinstance(outputs, mx.nd.NDArray) else outputs or []

    first = run(Margins(0))
    if not all(map(_is_small, first)):
        return
    second = run(Margins(3), first)
    # A GPU scatters in any order, and without `init_output` an operator keeps what `out` held.
    if mx.current_context() == mx.cpu() and call.attrs.get("init_output", True):
        for a, b in zip(first, second, strict=True):
            same = a.asnumpy().tobytes() == b.asnumpy().tobytes()
            assert same, "it reads outside an array, or leaves part of an output unset"


def _run_in_a_graph(call):
    margins = Margins(3)
    arrays = {f"x{i}": x for i, x in enumerate(margins.inputs(call))}
    name = mx._core.describe_operator(call.op).name
    symbol = find_operator(mx.sym, call.op)(*map(mx.sym.var, arrays), **call.attrs, name=name)
    if symbol.list_inputs() != list(arrays):  # It has made variables for missing inputs.
        return
    gradients = {key: margins.like(x) for key, x in arrays.items() if call.differentiate}
    executor = symbol.bind(mx.current_context(), arrays, gradients, aux_states=arrays)
    executor.forward(is_train=True)
    executor.backward()
    mx.nd.waitall()
    margins.check()


def run_code(call):
    """For the tests of this file, which need harm on demand."""
    exec(call.attrs["code"])
