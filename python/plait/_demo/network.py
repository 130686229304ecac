"""The demo's network."""

import plait as mx


def build() -> mx.sym.Symbol:
    """Two convolutional blocks and a hidden layer, from 28x28 images to ten classes."""
    x = mx.sym.Variable("data")
    for block, channels in enumerate((32, 64), start=1):
        x = mx.sym.Convolution(
            x, num_filter=channels, kernel=(3, 3), pad=(1, 1), no_bias=True, name=f"conv{block}"
        )
        x = mx.sym.BatchNorm(x, fix_gamma=False, name=f"norm{block}")
        x = mx.sym.Activation(x, act_type="relu", name=f"relu{block}")
        x = mx.sym.Pooling(x, pool_type="max", kernel=(2, 2), stride=(2, 2), name=f"pool{block}")
    x = mx.sym.FullyConnected(x, num_hidden=128, name="fc1")
    x = mx.sym.Activation(x, act_type="relu", name="relu3")
    x = mx.sym.FullyConnected(x, num_hidden=10, name="fc2")
    probabilities: mx.sym.Symbol = mx.sym.SoftmaxOutput(x, name="softmax")
    return probabilities
