"""Operators on bounding boxes: overlaps, codes, anchors, matching and suppression."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from support.operator_cases import Case, Uniform, Whole
from support.vision import Boxes, between, forward_only, pick, unlike

VARIANCES = (0.1, 0.1, 0.2, 0.2)


def to_corners(boxes):
    centre, size = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([centre - size / 2, centre + size / 2], -1)


def to_centres(boxes):
    start, end = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([(start + end) / 2, end - start], -1)


def overlaps(a, b, format="corner"):
    if format == "center":
        a, b = to_corners(a), to_corners(b)
    a = a.reshape(a.shape[:-1] + (1,) * (b.ndim - 1) + (4,))
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = np.maximum(sides, 0).prod(-1)
    return shared / (to_centres(a)[..., 2:].prod(-1) + to_centres(b)[..., 2:].prod(-1) - shared)


def encode(boxes, anchors):
    boxes, anchors = to_centres(boxes), to_centres(anchors)
    size = anchors[..., 2:]
    shift = (boxes[..., :2] - anchors[..., :2]) / size
    return np.concatenate([shift, np.log(boxes[..., 2:] / size)], -1)


def decode(codes, anchors, most=np.inf):
    """The anchors are centres and sizes, and the result is corners."""
    size = anchors[..., 2:]
    centre = anchors[..., :2] + codes[..., :2] * size
    return to_corners(np.concatenate([centre, size * np.exp(np.minimum(codes[..., 2:], most))], -1))


def best_first(scores):
    return np.argsort(-scores, kind="stable")


def survivors(boxes, classes, threshold):
    """The positions of the boxes that no earlier survivor of their class overlaps too much."""
    clashes = (overlaps(boxes, boxes) > threshold) & (classes[:, None] == classes)
    kept = []
    for i in range(len(boxes)):
        if not clashes[i, kept].any():
            kept.append(i)
    return np.array(kept, int)


def greedy_pairs(scores, threshold):
    scores = scores.copy()
    while scores.size and scores.max() > threshold:
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        yield row, column
        scores[row] = scores[:, column] = -np.inf


def constant(op, inputs, reference, attrs=None, **options):
    """A row of an operator whose gradient is zero."""
    attrs = attrs or {}
    reference = functools.partial(reference, **attrs)
    return Case(f"_contrib_{op}", inputs, reference, attrs, loss=lambda *_: 0, **options)


def boxes(*shape):
    return Boxes((*shape, 4), 0.2, 0.6)


class Detections(Boxes):
    """Rows of (class, score, box), with three classes that a small step does not change."""

    def draw(self, rng):
        rows = super().draw(rng)
        rows[..., 0] = np.floor(rows[..., 0] * 3) + 0.5
        return rows


def suppress(
    data,
    overlap_thresh=0.5,
    valid_thresh=0,
    topk=-1,
    coord_start=2,
    score_index=1,
    id_index=-1,
    force_suppress=False,
    in_format="corner",
    out_format="corner",
):
    result = np.full_like(data, -1)
    place = slice(coord_start, coord_start + 4)
    for batch in np.ndindex(data.shape[:-2]):
        rows = data[batch][data[batch][:, score_index] > valid_thresh]
        rows = rows[best_first(rows[:, score_index])][: topk if topk > 0 else None]
        corners = to_corners(rows[:, place]) if in_format == "center" else rows[:, place].copy()
        classes = rows[:, id_index].astype(int) * (id_index >= 0 and not force_suppress)
        rows[:, place] = to_centres(corners) if out_format == "center" else corners
        kept = survivors(corners, classes, overlap_thresh)
        result[batch][: len(kept)] = rows[kept]
    return result


def nms(shape, **attrs):
    reference = functools.partial(suppress, **attrs)
    rows = [Detections(shape, 0.2, 0.6)]
    return Case("_contrib_box_nms", rows, reference, attrs, covers=["_box_nms_grad"])


def match(scores, threshold, is_ascend=False, topk=-1):
    rows, columns = (
        np.full(scores.shape[:-1], -1),
        np.full(scores.shape[:-2] + scores.shape[-1:], -1),
    )
    sign = -1 if is_ascend else 1
    for batch in np.ndindex(scores.shape[:-2]):
        pairs = greedy_pairs(sign * scores[batch], sign * threshold)
        for row, column in itertools.islice(pairs, topk if topk > 0 else None):
            rows[batch][row], columns[batch][column] = column, row
    return rows, columns


def encode_matches(samples, matches, anchors, refs, means, stds):
    matched = np.take_along_axis(refs, matches.astype(int)[..., None], axis=1)
    mask = np.broadcast_to(samples[..., None] > 0.5, anchors.shape)
    return mask * (encode(matched, anchors) - means) / stds, mask


def encoding(batch, count, refs):
    inputs = [Whole((batch, count), -1, 2), Whole((batch, count), 0, refs)]
    inputs += [boxes(batch, count), boxes(batch, refs), (4,), Uniform((4,), 0.1, 1)]
    return constant("box_encode", inputs, encode_matches, empty=range(4))


def decode_all(codes, anchors, std0=1, std1=1, std2=1, std3=1, clip=-1, format="center"):
    anchors = to_centres(anchors) if format == "corner" else anchors
    return decode(codes * [std0, std1, std2, std3], anchors, clip if clip > 0 else np.inf)


def decoding(batch, count, **attrs):
    return constant(
        "box_decode", [(batch, count, 4), boxes(1, count)], decode_all, attrs, empty=[0]
    )


def priors(data, sizes=(1,), ratios=(1,), clip=False, steps=(-1, -1), offsets=(0.5, 0.5)):
    height, width = data.shape[2:]
    down, right = steps if steps[0] > 0 else (1 / height, 1 / width)
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    centres = [
        [(j + offsets[1]) * right, (i + offsets[0]) * down, s * r**0.5 * height / width, s / r**0.5]
        for i, j in np.ndindex(height, width)
        for s, r in kinds
    ]
    corners = to_corners(np.array([centres]))
    return np.clip(corners, 0, 1) if clip else corners


@dataclass(frozen=True)
class Labels(Boxes):
    """Rows of (class, box). Each image has one more than the last, and then rows of -1."""

    def draw(self, rng):
        rows = super().draw(rng)
        rows[..., 0] = np.floor(rows[..., 0] * 3)
        for count, image in enumerate(rows):
            image[count:] = -1
        return rows


def targets(
    anchors,
    labels,
    logits,
    overlap_threshold=0.5,
    ignore_label=-1,
    negative_mining_ratio=-1,
    negative_mining_thresh=0.5,
    minimum_negative_samples=0,
    variances=VARIANCES,
):
    (anchors,) = anchors
    codes, mask = np.zeros((2, len(labels), *anchors.shape))
    classes = np.full(codes.shape[:2], float(ignore_label))
    for n, objects in enumerate(labels):
        objects = objects[objects[:, 0] != -1]
        if len(objects) == 0:
            continue
        iou = overlaps(anchors, objects[:, 1:])
        owners = np.where(iou.max(1) > overlap_threshold, iou.argmax(1), -1)
        for anchor, owner in greedy_pairs(iou, 1e-6):
            owners[anchor] = owner
        positive, negative = owners >= 0, np.flatnonzero(owners < 0)
        if negative_mining_ratio > 0:
            negative = negative[iou.max(1)[negative] < negative_mining_thresh]
            background = np.exp(logits[n, 0]) / np.exp(logits[n]).sum(0)
            count = max(int(positive.sum() * negative_mining_ratio), minimum_negative_samples)
            negative = negative[best_first(-background[negative])[:count]]
        owned = objects[owners[positive]]
        classes[n, negative], classes[n, positive] = 0, owned[:, 0] + 1
        codes[n, positive], mask[n, positive] = encode(owned[:, 1:], anchors[positive]), 1
    flat = (len(labels), anchors.size)
    return (codes / variances).reshape(flat), mask.reshape(flat), classes


def targeting(batch, count, **attrs):
    inputs = [boxes(1, count), Labels((batch, 4, 5), 0.2, 0.6), (batch, 4, count)]
    return constant("MultiBoxTarget", inputs, targets, attrs, empty=[1, 2])


def detect(
    chances,
    codes,
    anchors,
    clip=True,
    threshold=0.01,
    background_id=0,
    nms_threshold=0.5,
    force_suppress=False,
    variances=VARIANCES,
    nms_topk=-1,
):
    result = np.full((len(chances), anchors.shape[1], 6), -1.0)
    for n, scores in enumerate(np.delete(chances, background_id, axis=1)):
        corners = decode(codes[n].reshape(-1, 4) * variances, to_centres(anchors[0]))
        corners = np.clip(corners, 0, 1) if clip else corners
        rows = np.column_stack([scores.argmax(0), scores.max(0), corners])
        rows = rows[rows[:, 1] >= threshold]
        if 0 < nms_threshold <= 1:
            rows = rows[best_first(rows[:, 1])][: nms_topk if nms_topk > 0 else None]
            kept = survivors(rows[:, 2:], rows[:, 0] * (not force_suppress), nms_threshold)
            rows[np.setdiff1d(np.arange(len(rows)), kept), 0] = -1
        result[n, : len(rows)] = rows
    return result


def detection(batch, count, **attrs):
    inputs = [Uniform((batch, 4, count), 0, 1), (batch, 4 * count), boxes(1, count)]
    return constant("MultiBoxDetection", inputs, detect, attrs, empty=[0, 1])


@dataclass(frozen=True)
class ImageSizes(Whole):
    """Rows of (height, width, scale)."""

    def draw(self, rng):
        return np.where([True, True, False], super().draw(rng), rng.choice([0.5, 1.5], self.shape))


def propose(
    chances,
    codes,
    images,
    scales,
    ratios,
    rpn_post_nms_top_n,
    rpn_pre_nms_top_n=6000,
    threshold=0.7,
    rpn_min_size=16,
    feature_stride=16,
    output_score=False,
    iou_loss=False,
):
    """Here a box covers its last pixel, so it is the usual kind with 1 added to its far corner."""
    far = np.array([0, 0, 1, 1])
    widths = [np.floor(np.sqrt(feature_stride**2 // ratio) + 0.5) for ratio in ratios]
    bases = [(w, np.floor(w * ratio + 0.5)) for w, ratio in zip(widths, ratios, strict=True)]
    sizes = [np.multiply(base, scale) for base in bases for scale in scales]
    places = np.array(list(np.ndindex(*chances.shape[2:], len(sizes))))
    cells = places[:, 1::-1]
    anchors = np.column_stack([(cells + 0.5) * feature_stride, np.array(sizes)[places[:, 2]]])

    rois = np.zeros((len(images), rpn_post_nms_top_n, 6))
    for n, (height, width, scale) in enumerate(images):
        scores = np.moveaxis(chances[n, len(sizes) :], 0, -1).flatten()
        moves = np.moveaxis(codes[n], 0, -1).reshape(-1, 4)
        corners = to_corners(anchors) + moves if iou_loss else decode(moves, anchors)
        corners = np.clip(corners - far, 0, [width - 1, height - 1] * 2) + far
        least = rpn_min_size * scale
        small = (to_centres(corners)[:, 2:] < least).any(1)
        corners[small] += np.array([-1, -1, 1, 1]) * least / 2
        scores[small | (cells >= np.array([width, height]) // feature_stride).any(1)] = -1
        order = best_first(scores)[: rpn_pre_nms_top_n if rpn_pre_nms_top_n > 0 else None]
        kept = order[survivors(corners[order], order * 0, threshold)]
        kept = np.resize(kept, rpn_post_nms_top_n)
        rois[n] = np.column_stack([np.full(len(kept), n), corners[kept] - far, scores[kept]])
    rois = rois.reshape(-1, 6)
    return (rois[:, :5], rois[:, 5:]) if output_score else rois[:, :5]


def proposal(op, batch, size, **attrs):
    kinds = len(attrs["scales"]) * len(attrs["ratios"])
    side = (min(size) + 1) * attrs.get("feature_stride", 16)
    inputs = [Uniform((batch, 2 * kinds, *size), 0, 1), Uniform((batch, 4 * kinds, *size), -1, 1)]
    return constant(op, [*inputs, ImageSizes((batch, 3), side * 2 // 3, side)], propose, attrs)


CONVERTS = "its gradient ignores the change of format"
NINE_ANCHORS = {"scales": (1, 2, 3.5), "ratios": (0.5, 1, 2)}

CASES = [
    nms((2, 3, 12, 6)),
    nms((20, 7), coord_start=3, score_index=2),
    nms((2, 40, 6), overlap_thresh=0.2, valid_thresh=0.25, topk=20, id_index=0),
    nms((2, 20, 6), overlap_thresh=0.3, id_index=0, force_suppress=True),
    nms((2, 20, 6), in_format="center", out_format="center"),
    forward_only(nms((2, 20, 6), out_format="center")),
    unlike(CONVERTS, nms((2, 9, 6), out_format="center")),
    unlike(CONVERTS, nms((2, 9, 6), in_format="center")),
    nms((3, 1000, 6), overlap_thresh=0.6, topk=150),
    constant("box_iou", [boxes(2, 3), boxes(5)], overlaps),
    constant("box_iou", [boxes(130), boxes(2, 65)], overlaps, {"format": "center"}),
    encoding(2, 9, 3),
    decoding(2, 5),
    decoding(3, 4, std0=0.1, std1=0.2, std2=0.3, std3=0.4, clip=0.25, format="corner"),
    constant("bipartite_matching", [(2, 3, 5, 4)], match, {"threshold": 0.5}),
    constant("bipartite_matching", [(4, 7)], match, {"threshold": -1, "is_ascend": True}),
    constant(
        "bipartite_matching",
        [(2, 5, 6)],
        match,
        {"threshold": 0, "topk": 2},
        unlike_mxnet="it makes one match more than topk",
    ),
    constant("MultiBoxPrior", [(2, 3, 4, 5)], priors),
    constant(
        "MultiBoxPrior",
        [(1, 1, 3, 2)],
        priors,
        {
            "sizes": (0.5, 0.25),
            "ratios": (2, 1, 0.5),
            "clip": True,
            "steps": (0.3, 0.4),
            "offsets": (0.25, 0.75),
        },
    ),
    # MXNet leaves the gradients of the anchors and the labels unwritten.
    forward_only(targeting(5, 30)),
    forward_only(
        targeting(4, 40, overlap_threshold=0.6, ignore_label=-3, negative_mining_ratio=1.5)
    ),
    unlike(
        "its CPU kernel ignores minimum_negative_samples",
        targeting(3, 30, negative_mining_ratio=1, minimum_negative_samples=9),
    ),
    detection(2, 30),
    detection(2, 20, clip=False, threshold=0.75, nms_threshold=0.3, force_suppress=True),
    detection(2, 9, threshold=0.75, nms_threshold=-1, variances=(0.1, 0.2, 0.3, 0.4)),
    unlike(
        "it ignores background_id, and leaves stale rows after nms_topk",
        detection(2, 20, background_id=2, nms_topk=8),
    ),
    proposal("Proposal", 1, (4, 5), rpn_post_nms_top_n=20, **NINE_ANCHORS),
    proposal(
        "MultiProposal",
        3,
        (5, 4),
        rpn_pre_nms_top_n=30,
        rpn_post_nms_top_n=25,
        threshold=0.4,
        rpn_min_size=6,
        feature_stride=8,
        output_score=True,
        **NINE_ANCHORS,
    ),
    proposal("MultiProposal", 2, (3, 3), rpn_post_nms_top_n=9, iou_loss=True, **NINE_ANCHORS),
]


def vary(rng):
    def flag():
        return pick(rng, True, False)

    def fraction():
        return between(rng, 2, 7) / 10

    batch, count = between(rng, 1, 4), between(rng, 20, 50)
    form = pick(rng, "corner", "center")
    yield nms(
        (*between(rng, 1, 3, between(rng, 0, 2)), count, 6),
        overlap_thresh=fraction(),
        valid_thresh=fraction() / 2,
        topk=pick(rng, -1, between(rng, 1, 60)),
        id_index=pick(rng, -1, 0),
        force_suppress=flag(),
        in_format=form,
        out_format=form,
    )
    sides = [boxes(*between(rng, 1, 5, between(rng, 1, 2))) for _ in range(2)]
    yield constant("box_iou", sides, overlaps, {"format": form})
    yield encoding(batch, count, between(rng, 1, 5))
    stds = {f"std{i}": fraction() for i in range(4)}
    yield decoding(batch, count, **stds, clip=pick(rng, -1, fraction()), format=form)
    attrs = {"threshold": between(rng, -1, 1), "is_ascend": flag()}
    yield constant("bipartite_matching", [between(rng, 1, 6, between(rng, 2, 4))], match, attrs)
    attrs = {
        "sizes": tuple(fraction() for _ in range(between(rng, 1, 3))),
        "ratios": tuple(3 * fraction() for _ in range(between(rng, 1, 3))),
        "clip": flag(),
        "steps": pick(rng, (-1, -1), (fraction(), fraction())),
        "offsets": (fraction(), fraction()),
    }
    yield constant("MultiBoxPrior", [between(rng, 1, 5, 4)], priors, attrs)
    variances = tuple(fraction() for _ in range(4))
    yield forward_only(
        targeting(
            batch,
            count + 30,
            overlap_threshold=pick(rng, 0.5, 0.6, 0.7),
            negative_mining_ratio=pick(rng, -1, 0.5, 2),
            negative_mining_thresh=pick(rng, 0.4, 0.5),
            variances=variances,
        )
    )
    yield detection(
        batch,
        count,
        clip=flag(),
        threshold=fraction(),
        nms_threshold=fraction(),
        force_suppress=flag(),
        variances=variances,
    )
    for op, images in [("Proposal", 1), ("MultiProposal", batch)]:
        yield proposal(
            op,
            images,
            between(rng, 3, 6, 2),
            scales=between(rng, 1, 4, between(rng, 1, 3)),
            ratios=pick(rng, (1,), (0.5, 1, 2), (0.25, 3)),
            rpn_pre_nms_top_n=pick(rng, -1, 40, 6000),
            rpn_post_nms_top_n=between(rng, 1, 50),
            threshold=fraction(),
            rpn_min_size=between(rng, 1, 12),
            feature_stride=pick(rng, 8, 15, 16),
            output_score=flag(),
            iou_loss=flag(),
        )
