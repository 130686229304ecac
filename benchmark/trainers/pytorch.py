"""PyTorch, eager or compiled, in either memory layout."""

from collections import OrderedDict

import torch
from torch import nn

from .base import LEARNING_RATE, MOMENTUM, Trainer


def _demo() -> OrderedDict[str, nn.Module]:
    return OrderedDict(
        conv1=nn.Conv2d(1, 32, 3, padding=1, bias=False),
        norm1=nn.BatchNorm2d(32, eps=1e-3),
        relu1=nn.ReLU(inplace=True),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(32, 64, 3, padding=1, bias=False),
        norm2=nn.BatchNorm2d(64, eps=1e-3),
        relu2=nn.ReLU(inplace=True),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        fc1=nn.Linear(64 * 7 * 7, 128),
        relu3=nn.ReLU(inplace=True),
        fc2=nn.Linear(128, 10),
    )


def _lenet() -> OrderedDict[str, nn.Module]:
    return OrderedDict(
        conv1=nn.Conv2d(1, 20, 5),
        tanh1=nn.Tanh(),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(20, 50, 5),
        tanh2=nn.Tanh(),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        fc1=nn.Linear(50 * 4 * 4, 500),
        tanh3=nn.Tanh(),
        fc2=nn.Linear(500, 10),
    )


_LAYERS = {"demo": _demo, "lenet": _lenet}
_PARAMETER_NAMES = {"weight": "weight", "bias": "bias", "gamma": "weight", "beta": "bias"}


class TorchTrainer(Trainer):
    def __init__(self, channels_last: bool, compiled: bool) -> None:
        self._layout = torch.channels_last if channels_last else torch.contiguous_format
        self._compiled = compiled

    def build(self, network, folder, weights):
        model = nn.Sequential(_LAYERS[network]())
        for name, weight in weights.items():
            layer, role = name.split("_")
            parameter = model.get_parameter(f"{layer}.{_PARAMETER_NAMES[role]}")
            parameter.data.copy_(torch.from_numpy(weight))
        model.to(memory_format=self._layout)

        def forward(images, labels):
            scores = model(images)
            return scores.detach(), nn.functional.cross_entropy(scores, labels)

        self._forward = forward
        if self._compiled:
            torch.compiler.reset()
            self._forward = torch.compile(forward, fullgraph=True, dynamic=False)
        self._optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=True)

    def make_batch(self, images, labels):
        return torch.from_numpy(images).to(memory_format=self._layout), torch.from_numpy(labels)

    def step(self, batch):
        self._optimizer.zero_grad()
        self._scores, loss = self._forward(*batch)
        loss.backward()
        self._optimizer.step()

    def wait(self):
        """PyTorch is synchronous on the CPU."""

    def probabilities(self):
        return self._scores.softmax(dim=1).numpy()
