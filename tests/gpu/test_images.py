"""`mx.image` on a GPU's arrays."""

import random

import pytest
from numpy.testing import assert_allclose

import plait as mx
from support.records import picture

pytestmark = pytest.mark.gpu

PIXELS = picture(20, 30)
JITTERS = dict.fromkeys(["brightness", "contrast", "saturation", "hue"], 0.3)


def test_a_gpu_gives_what_the_cpu_does():
    def changed(ctx):
        random.seed(0)
        x = mx.img.copyMakeBorder(mx.nd.array(PIXELS, ctx), 1, 2, 3, 4, value=9)
        x = mx.img.copyMakeBorder(x, 1, 2, 3, 4, type=2)
        options = JITTERS | {"resize": 12, "mean": True, "std": True}
        x = mx.img.SequentialAug(mx.img.CreateAugmenter((3, 8, 9), **options))(x)
        x = mx.img.imrotate(x.transpose((2, 0, 1)), 30)
        assert x.context == ctx
        return x.asnumpy()

    assert_allclose(changed(mx.gpu()), changed(mx.cpu()), atol=1e-3)
    assert mx.img.imresize(mx.nd.array(PIXELS, mx.gpu(), "uint8"), 5, 4).context == mx.gpu()
