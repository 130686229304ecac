import json
from typing import NamedTuple

import numpy as np
import pytest

import plait as mx
from plait._cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """Runs `plait` in this process. The arguments are split at spaces, unless there are several."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments):
        self._capsys.readouterr()
        try:
            status = main(arguments[0].split() if len(arguments) == 1 else map(str, arguments))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *self._capsys.readouterr())

    def text(self, *arguments):
        status, out, err = self(*arguments)
        assert status == 0, err
        return out

    def json(self, *arguments):
        words = arguments[0].split() if len(arguments) == 1 else arguments
        return json.loads(self.text(*words, "--json"))

    def error(self, *arguments):
        """The one line that a failure prints."""
        status, out, err = self(*arguments)
        assert (status, out, err.count("\n")) == (1, "", 1), err
        return err


@pytest.fixture
def plait(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def save_model(plait, rng):
    """Saves a graph with random weights, and returns those."""

    def save(prefix, symbol, epoch=0, **shapes):
        arguments, _, states = symbol.infer_shape(**shapes)
        weights = {
            name: mx.nd.array(rng.normal(0, 0.2, shape))
            for name, shape in zip(symbol.list_arguments(), arguments, strict=True)
            if name not in shapes and not name.endswith("label")
        }
        names = symbol.list_auxiliary_states()
        moving = {name: mx.nd.ones(shape) for name, shape in zip(names, states, strict=True)}
        mx.model.save_checkpoint(prefix, epoch, symbol, weights, moving)
        return {name: array.asnumpy().astype(np.float64) for name, array in weights.items()}

    return save


@pytest.fixture
def net(save_model):
    """The checkpoint "net", which sorts 8 by 8 colour images into 5 classes."""
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    x = mx.sym.relu(mx.sym.BatchNorm(x, name="norm"), name="relu")
    x = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=5, name="fc"), name="softmax")
    save_model("net", x, data=(1, 3, 8, 8))
    return x
