"""Trains a convolutional network on Fashion-MNIST, and predicts from its checkpoint."""


class DemoError(Exception):
    """A fault that the user can mend, so it is shown without a traceback."""
