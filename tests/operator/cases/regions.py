"""Operators that pool each region of interest into a small grid of bins."""

import functools
import math

import numpy as np

from support.operator_cases import Case, Distinct, Uniform
from support.vision import Regions, between, forward_only, interpolate, pick, unlike


def nearest(x):
    """Halves go away from zero."""
    return np.trunc(x + np.copysign(0.5, x))


def cut(start, length, bins, index):
    """The whole pixels that a bin touches."""
    first, last = (start + length * i / bins for i in (index, index + 1))
    return slice(max(math.floor(first), 0), max(math.ceil(last), 0))


def read_near(image, y, x, margin):
    """The values at points, and which of them are within `margin` of a pixel. Others give 0."""
    height, width = image.shape[-2:]
    near = (y >= -margin) & (y <= height - 1 + margin) & (x >= -margin) & (x <= width - 1 + margin)
    return near * interpolate(image, np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)), near


def max_pool(data, rois, pooled_size, spatial_scale):
    result = np.zeros((len(rois), data.shape[1], *pooled_size))
    for r, i, j in np.ndindex(len(rois), *pooled_size):
        left, top, right, bottom = nearest(rois[r, 1:] * spatial_scale)
        rows = cut(top, max(bottom - top + 1, 1), pooled_size[0], i)
        columns = cut(left, max(right - left + 1, 1), pooled_size[1], j)
        pixels = data[int(rois[r, 0]), :, rows, columns]
        result[r, :, i, j] = pixels.max(axis=(1, 2)) if pixels.size else 0
    return result


def average_samples(image, centre, size, degrees, bins, ratio):
    """The mean over a lattice in each bin of a box that is turned about its centre."""
    counts = [
        ratio if ratio > 0 else math.ceil(side / n) for side, n in zip(size, bins, strict=True)
    ]
    down, right = (
        ((np.arange(n * count) + 0.5) / (n * count) - 0.5) * side
        for side, n, count in zip(size, bins, counts, strict=True)
    )
    points = (right + 1j * down[:, None]) * np.exp(-1j * np.radians(degrees))
    values, _ = read_near(image, centre[0] + points.imag, centre[1] + points.real, 1)
    return values.reshape(-1, bins[0], counts[0], bins[1], counts[1]).mean(axis=(2, 4))


def align(
    data, rois, pooled_size, spatial_scale, sample_ratio=-1, position_sensitive=False, aligned=False
):
    result = np.zeros((len(rois), data.shape[1], *pooled_size))
    for r, roi in enumerate(rois):
        start, end = roi[:0:-1].reshape(2, 2)[::-1] * spatial_scale - 0.5 * aligned
        size = end - start if aligned else np.maximum(end - start, 1)
        image = data[int(roi[0])]
        result[r] = average_samples(image, start + size / 2, size, 0, pooled_size, sample_ratio)
    if not position_sensitive:
        return result
    channels = data.shape[1] // math.prod(pooled_size)
    return np.einsum("rcijij->rcij", result.reshape(len(rois), channels, *pooled_size * 2))


def align_rotated(data, rois, pooled_size, spatial_scale, sampling_ratio=-1):
    result = np.zeros((len(rois), data.shape[1], *pooled_size))
    for r, (image, x, y, width, height, degrees) in enumerate(rois):
        centre = np.array([y, x]) * spatial_scale
        size = np.maximum(np.array([height, width]) * spatial_scale, 1)
        result[r] = average_samples(
            data[int(image)], centre, size, degrees, pooled_size, sampling_ratio
        )
    return result


def score_maps(data, rois, spatial_scale, output_dim, pooled_size, group_size):
    """Each bin's place in the result and its own maps, then its region's corner and size."""
    groups = group_size or pooled_size
    maps = data.reshape(len(data), output_dim, groups, groups, *data.shape[2:])
    for r, i, j in np.ndindex(len(rois), pooled_size, pooled_size):
        left, top, right, bottom = (nearest(rois[r, 1:]) + np.array([0, 0, 1, 1])) * spatial_scale
        own = maps[int(rois[r, 0]), :, i * groups // pooled_size, j * groups // pooled_size]
        yield r, i, j, own, top, left, max(bottom - top, 0.1), max(right - left, 0.1)


def pool_scores(data, rois, spatial_scale, output_dim, pooled_size, group_size=0):
    result = np.zeros((len(rois), output_dim, pooled_size, pooled_size))
    bins = score_maps(data, rois, spatial_scale, output_dim, pooled_size, group_size)
    for r, i, j, maps, top, left, height, width in bins:
        pixels = maps[:, cut(top, height, pooled_size, i), cut(left, width, pooled_size, j)]
        result[r, :, i, j] = pixels.mean(axis=(1, 2)) if pixels.size else 0
    return result


def pool_moved_scores(
    data, rois, trans=None, *, part_size=0, sample_per_part=1, trans_std=0, no_trans=False, **attrs
):
    output_dim, pooled_size = attrs["output_dim"], attrs["pooled_size"]
    parts = part_size or pooled_size
    moves = np.zeros((len(rois), 2, parts, parts)) if no_trans else trans * trans_std
    each = 2 * output_dim // moves.shape[1]
    steps = np.arange(sample_per_part) / sample_per_part
    result = np.zeros((len(rois), output_dim, pooled_size, pooled_size))
    for r, i, j, maps, top, left, height, width in score_maps(data, rois, **attrs):
        part = moves[r, :, i * parts // pooled_size, j * parts // pooled_size]
        for kind, (right, down) in enumerate(part.reshape(-1, 2)):
            channels = slice(kind * each, (kind + 1) * each)
            y = top - 0.5 + height * (down + (i + steps[:, None]) / pooled_size)
            x = left - 0.5 + width * (right + (j + steps) / pooled_size)
            values, near = read_near(maps[channels], y, x, 0.5)
            result[r, channels, i, j] = values.sum(axis=(1, 2)) / max(near.sum(), 1)
    return result


POOLS = {  # The reference, the columns of a region, and the operator that the gradient runs.
    "ROIPooling": (max_pool, 5, "_roi_pooling_grad"),
    "_contrib_ROIAlign": (align, 5, "_roi_align_grad"),
    "_contrib_RROIAlign": (align_rotated, 6, "_rotated_roi_align_grad"),
    "_contrib_PSROIPooling": (pool_scores, 5, "_ps_roi_pooling_grad"),
    "_contrib_DeformablePSROIPooling": (pool_moved_scores, 5, "_deformable_ps_roi_pooling_grad"),
}


def pool(op, data, count, trans=None, **attrs):
    """Some of the regions overhang the image."""
    reference, columns, gradient = POOLS[op]
    far = math.ceil((max(data[2:]) + 2) / attrs["spatial_scale"])
    inputs = [Distinct(data) if op == "ROIPooling" else data]
    inputs.append(Regions((count, columns), -2, far, data[0]))
    inputs += [Uniform((count, *trans), -1, 1)] if trans else []
    return Case(
        op,
        inputs,
        functools.partial(reference, **attrs),
        attrs,
        empty=range(1, len(inputs)),
        slack=2,
        covers=[gradient],
    )


max_pooled = functools.partial(pool, "ROIPooling")
aligned = functools.partial(pool, "_contrib_ROIAlign")
rotated = functools.partial(pool, "_contrib_RROIAlign")
scores = functools.partial(pool, "_contrib_PSROIPooling")
moved_scores = functools.partial(pool, "_contrib_DeformablePSROIPooling")

HALVED = {"spatial_scale": 0.5}

CASES = [
    max_pooled((2, 3, 8, 9), 6, pooled_size=(2, 3), spatial_scale=1),
    max_pooled((2, 35, 7, 6), 10, pooled_size=(4, 4), **HALVED),
    aligned((2, 3, 8, 9), 6, pooled_size=(2, 3), spatial_scale=1),
    aligned((2, 35, 7, 6), 8, pooled_size=(4, 4), sample_ratio=2, aligned=True, **HALVED),
    aligned((2, 12, 6, 7), 5, pooled_size=(3, 2), position_sensitive=True, aligned=True, **HALVED),
    forward_only(rotated((2, 3, 8, 9), 6, pooled_size=(2, 3), **HALVED)),
    unlike(
        "it has no gradient",
        rotated((2, 9, 6, 5), 6, pooled_size=(3, 2), sampling_ratio=2, **HALVED),
    ),
    scores((2, 12, 8, 9), 6, spatial_scale=1, output_dim=3, pooled_size=2),
    scores((2, 40, 7, 6), 30, output_dim=10, pooled_size=4, group_size=2, **HALVED),
    moved_scores(
        (2, 12, 8, 9), 6, output_dim=3, group_size=2, pooled_size=2, no_trans=True, **HALVED
    ),
    moved_scores(
        (2, 16, 7, 8),
        8,
        trans=(4, 2, 2),
        output_dim=4,
        group_size=2,
        pooled_size=4,
        part_size=2,
        sample_per_part=3,
        trans_std=0.1,
        **HALVED,
    ),
    moved_scores(
        (1, 10, 6, 6),
        30,
        trans=(2, 3, 3),
        output_dim=10,
        group_size=1,
        pooled_size=3,
        sample_per_part=2,
        trans_std=0.25,
        spatial_scale=1,
    ),
]


def vary(rng):
    def common(channels):
        data = (between(rng, 1, 3), channels, *between(rng, 4, 10, 2))
        return {"data": data, "count": between(rng, 1, 6), "spatial_scale": pick(rng, 0.25, 0.5, 1)}

    bins = between(rng, 1, 4, 2)
    yield max_pooled(**common(between(rng, 1, 10)), pooled_size=bins)
    yield aligned(
        **common(between(rng, 1, 3) * math.prod(bins)),
        pooled_size=bins,
        sample_ratio=between(rng, -1, 3),
        position_sensitive=pick(rng, True, False),
        aligned=pick(rng, True, False),
    )
    yield forward_only(
        rotated(**common(between(rng, 1, 10)), pooled_size=bins, sampling_ratio=between(rng, -1, 3))
    )
    kinds, groups, parts = between(rng, 1, 3, 3)
    output_dim = kinds * between(rng, 1, 3)
    maps = {"output_dim": output_dim, "group_size": groups, "pooled_size": pick(rng, 1, 2, 4)}
    yield scores(**common(output_dim * groups**2), **maps)
    yield moved_scores(
        **common(output_dim * groups**2),
        **maps,
        trans=(2 * kinds, parts, parts),
        part_size=parts,
        sample_per_part=between(rng, 1, 3),
        trans_std=pick(rng, 0.1, 0.2),
    )
