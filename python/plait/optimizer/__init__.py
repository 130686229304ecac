"""Rules that update weights from their gradients."""

from ._adagrad import AdaGrad
from ._adam import Adam
from ._base import Optimizer, create, register
from ._sgd import SGD
from ._updater import Updater, get_updater

__all__ = ["SGD", "AdaGrad", "Adam", "Optimizer", "Updater", "create", "get_updater", "register"]
