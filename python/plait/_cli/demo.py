"""Trains a network on Fashion-MNIST, and predicts from its checkpoint."""

from .._demo.__main__ import main

__all__ = ["main"]
