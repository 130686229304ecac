"""Operators that read an image at points which another input moves, and Correlation."""

import functools

import numpy as np

from support.operator_cases import Case, Uniform
from support.vision import between, forward_only, interpolate, pick, unlike


def sample(data, grid):
    height, width = data.shape[2:]
    result = np.zeros(data.shape[:2] + grid.shape[2:])
    for n, (x, y) in enumerate(grid):
        result[n] = interpolate(data[n], (y + 1) * (height - 1) / 2, (x + 1) * (width - 1) / 2)
    return result


def affine_grid(matrices, size):
    x, y = np.meshgrid(np.linspace(-1, 1, size[1]), np.linspace(-1, 1, size[0]))
    return np.einsum("nij,jhw->nihw", matrices.reshape(-1, 2, 3), [x, y, np.ones(size)])


def warp_grid(flow):
    height, width = flow.shape[2:]
    moved = flow + np.meshgrid(np.arange(width), np.arange(height))
    return moved * 2 / np.reshape([width - 1, height - 1], (2, 1, 1)) - 1


def sampler(data, size):
    grid = Uniform((data[0], 2, *size), -1.3, 1.3)
    return Case("BilinearSampler", [data, grid], sample, slack=2)


def affine(batch, size):
    attrs = {"transform_type": "affine", "target_shape": size}
    return Case("GridGenerator", [(batch, 6)], lambda x: affine_grid(x, size), attrs)


def warp(batch, size):
    return Case("GridGenerator", [(batch, 2, *size)], warp_grid, {"transform_type": "warp"})


def transformer(data, size):
    return Case(
        "SpatialTransformer",
        [data, Uniform((data[0], 6), -1, 1)],
        lambda x, matrices: sample(x, affine_grid(matrices, size)),
        {"target_shape": size, "transform_type": "affine", "sampler_type": "bilinear"},
        slack=4,
    )


def correlate(
    a, b, kernel_size=1, max_displacement=1, stride1=1, stride2=1, pad_size=0, is_multiply=True
):
    a, b = (np.pad(x, [(0, 0), (0, 0), (pad_size,) * 2, (pad_size,) * 2]) for x in (a, b))
    reach = max_displacement // stride2 * stride2
    moves = range(-reach, reach + 1, stride2)

    def patches(x, down, right):
        top, left = max_displacement + down, max_displacement + right
        height, width = (extent - 2 * max_displacement for extent in x.shape[2:])
        inner = x[:, :, top : top + height, left : left + width]
        windows = np.lib.stride_tricks.sliding_window_view(inner, (kernel_size,) * 2, (2, 3))
        return windows[:, :, ::stride1, ::stride1]

    def compare(p, q):
        return np.mean(p * q if is_multiply else np.abs(p - q), axis=(1, 4, 5))

    maps = [compare(patches(a, 0, 0), patches(b, down, right)) for down in moves for right in moves]
    return np.stack(maps, axis=1)


def correlation(shape, **attrs):
    reference = functools.partial(correlate, **attrs)
    return Case("Correlation", [shape, shape], reference, attrs, covers=["_correlation_grad"])


def read_inside(image, y, x):
    """The first deformable convolution: the last row and column last until the image's end."""
    height, width = image.shape[-2:]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return inside * interpolate(image, np.minimum(y, height - 1), np.minimum(x, width - 1))


def deformable(data, kernel, num_filter, modulated, **attrs):
    batch, channels = data[:2]
    stride, dilate = (np.array(attrs.get(name, (1, 1))) for name in ["stride", "dilate"])
    pad = np.array(attrs.get("pad", (0, 0)))
    groups, moved = attrs.get("num_group", 1), attrs.get("num_deformable_group", 1)
    size = tuple(
        ((data[2:] + 2 * pad - dilate * (np.array(kernel) - 1) - 1) // stride + 1).tolist()
    )
    taps = kernel[0] * kernel[1]

    def reference(x, offset, *others):
        mask, weight, *bias = others if modulated else [np.ones_like(offset[:, ::2]), *others]
        i, j, row, column = np.indices(kernel + size)
        top = row * stride[0] + i * dilate[0] - pad[0]
        left = column * stride[1] + j * dilate[1] - pad[1]
        offset = offset.reshape(len(x), moved, *kernel, 2, *size)
        mask = mask.reshape(len(x), moved, *kernel, *size)
        read = interpolate if modulated else read_inside
        columns = np.zeros((len(x), channels, *kernel, *size))
        for n, c in np.ndindex(len(x), channels):
            group = c // (channels // moved)
            down, right = np.moveaxis(offset[n, group], 2, 0)
            columns[n, c] = mask[n, group] * read(x[n, c], top + down, left + right)
        depth = channels // groups * taps
        y = weight.reshape(groups, -1, depth) @ columns.reshape(-1, groups, depth, np.prod(size))
        return y.reshape(len(x), num_filter, *size) + (bias[0][:, None, None] if bias else 0)

    per_image = [data, (batch, 2 * moved * taps, *size)]
    per_image += [(batch, moved * taps, *size)] * modulated
    filters = [(num_filter, channels // groups, *kernel)]
    filters += [(num_filter,)] * (not attrs.get("no_bias"))
    return Case(
        f"_contrib_{'Modulated' * modulated}DeformableConvolution",
        per_image + filters,
        reference,
        {"kernel": kernel, "num_filter": num_filter, **attrs},
        empty=range(len(per_image)),
        slack=2,
        covers=["_deformable_convolution_grad"],
    )


GPU_ONLY = "it has no CPU kernel for the gradient"
SPREAD_OUT = {"stride": (2, 1), "dilate": (1, 2), "pad": (1, 2), "no_bias": True}

CASES = [
    Case(
        "BilinearSampler",
        [(2, 3, 4, 5), Uniform((2, 2, 3, 2), -1.6, 1.6)],
        sample,
        covers=["_bilinear_sampler_grad"],
    ),
    sampler((2, 35, 5, 4), (12, 11)),
    sampler((1, 2, 1, 3), (2, 2)),
    Case(
        "GridGenerator",
        [(3, 6)],
        lambda x: affine_grid(x, (4, 5)),
        {"transform_type": "affine", "target_shape": (4, 5)},
        covers=["_grid_generator_grad"],
    ),
    warp(2, (3, 5)),
    transformer((2, 3, 5, 6), (4, 3)),
    correlation((2, 3, 4, 5)),
    correlation((1, 18, 7, 6), kernel_size=3, max_displacement=2, stride1=2, pad_size=3),
    correlation((2, 2, 6, 7), max_displacement=3, stride2=2, pad_size=2, is_multiply=False),
    correlation((2, 17, 12, 11), kernel_size=3, pad_size=2, is_multiply=False),
    deformable((2, 3, 5, 6), (3, 2), 4, False),
    deformable((2, 12, 5, 6), (2, 3), 6, False, num_group=3, num_deformable_group=2, **SPREAD_OUT),
    deformable((1, 34, 6, 6), (3, 3), 2, False, pad=(1, 1)),
    forward_only(deformable((3, 4, 5, 6), (3, 2), 4, True, num_deformable_group=2)),
    unlike(GPU_ONLY, deformable((2, 3, 5, 6), (3, 2), 4, True)),
    unlike(
        GPU_ONLY,
        deformable(
            (2, 12, 5, 6), (2, 3), 4, True, num_group=2, num_deformable_group=3, **SPREAD_OUT
        ),
    ),
]


def vary(rng):
    def image(least, channels=None):
        return between(rng, 1, 3), channels or between(rng, 1, 11), *between(rng, least, 9, 2)

    yield sampler(image(1), between(rng, 1, 6, 2))
    yield affine(between(rng, 1, 3), between(rng, 2, 6, 2))
    yield warp(between(rng, 1, 3), between(rng, 2, 6, 2))
    yield transformer(image(2), between(rng, 2, 6, 2))
    yield correlation(
        image(7),
        kernel_size=pick(rng, 1, 3),
        max_displacement=between(rng, 0, 2),
        stride1=between(rng, 1, 3),
        stride2=between(rng, 1, 2),
        pad_size=between(rng, 0, 3),
        is_multiply=pick(rng, True, False),
    )
    for modulated in [False, True]:
        groups, moved = between(rng, 1, 2, 2)
        case = deformable(
            image(5, groups * moved * between(rng, 1, 3)),
            between(rng, 1, 3, 2),
            groups * moved * between(rng, 1, 2),
            modulated,
            stride=between(rng, 1, 2, 2),
            dilate=between(rng, 1, 2, 2),
            pad=between(rng, 0, 2, 2),
            num_group=groups,
            num_deformable_group=moved,
            no_bias=pick(rng, True, False),
        )
        yield forward_only(case) if modulated else case
