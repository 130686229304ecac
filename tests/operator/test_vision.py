"""What the table's rows do not reach: exact thresholds, and coordinates that no image has."""

import numpy as np
import pytest

import plait as mx
from support.operator_calls import call_imperative, call_symbolic, find_operator, to_arrays
from support.vision import interpolate

NAN, INF = np.nan, np.inf
WILD = [NAN, INF, -INF, 1e30, -1e30, 3e9, -3e9]


def floats(*values):
    return [np.asarray(x, "float32") for x in values]


def run(op, *inputs, **attrs):
    outputs = call_imperative(mx, op, attrs, floats(*inputs)).outputs
    return outputs if len(outputs) > 1 else outputs[0]


def run_both_ways(op, *inputs, **attrs):
    """The output, and the gradients of its sum."""
    output = run(op, *inputs, **attrs)
    heads = [np.ones_like(output)]
    return output, call_symbolic(mx, op, attrs, floats(*inputs), heads=heads).gradients


SQUARE, TALL, FAR = (
    [0, 0, 0.5, 0.5],
    [0, 0, 0.5, 1],
    [0.75, 0.75, 1, 1],
)  # The first two share half.


@pytest.mark.parametrize(
    "attrs, kept",
    [
        ({}, [1, 0, 2]),
        ({"overlap_thresh": 0.49}, [1, 2]),
        ({"overlap_thresh": 0.49, "id_index": 0}, [1, 0]),
        ({"overlap_thresh": 0.49, "id_index": 0, "background_id": 1}, [0, 2]),
        ({"valid_thresh": 0.5}, [1]),
        ({"topk": 2}, [1, 0]),
        ({"topk": 0}, [0, 1, 2, 3]),
    ],
    ids=str,
)
def test_box_nms_at_its_thresholds(attrs, kept):
    rows = np.array([[0, 0.5, *SQUARE], [1, 0.75, *TALL], [-1, 0.5, *FAR], [0, NAN, *FAR]])
    expected = np.full_like(rows, -1)
    expected[: len(kept)] = rows[kept]
    np.testing.assert_array_equal(
        run("_contrib_box_non_maximum_suppression", rows, **attrs), expected
    )


def test_a_box_with_nan_neither_suppresses_nor_goes():
    rows = [[0, 4, NAN, 0, 0.5, 0.5], [0, 3, *SQUARE], [0, 2, 0, 0, 0.5, NAN], [0, 1, *SQUARE]]
    assert run("_contrib_box_nms", rows)[:, 1].tolist() == [4, 3, 2, -1]


def test_box_nms_converts_a_box_that_starts_left_of_the_image():
    result = run("_contrib_box_nms", [[0, 1, -2, 0, 4, 2]], out_format="center")
    assert result.tolist() == [[0, 1, 1, 1, 6, 2]]


def test_a_detection_goes_at_exactly_its_threshold():
    rows = run("_contrib_MultiBoxDetection", [[[0, 0], [0.5, 0.75]]], [[0] * 8], [[SQUARE, TALL]])
    assert rows.tolist() == [[[0, 0.75, *TALL], [-1, 0.5, *SQUARE]]]


def test_an_anchor_is_not_matched_at_exactly_its_threshold():
    labels = [[[2, *SQUARE], [-1] * 5, [0, *FAR]]]
    classes = run("_contrib_MultiBoxTarget", [[SQUARE, TALL, FAR]], labels, np.zeros((1, 4, 3)))[2]
    assert classes.tolist() == [[3, 0, 0]]


def test_mining_takes_what_background_there_is():
    inputs = [[SQUARE, TALL, FAR]], [[[2, *SQUARE]]], np.zeros((1, 4, 3))
    classes = run("_contrib_MultiBoxTarget", *inputs, negative_mining_ratio=1e30)[2]
    assert classes.tolist() == [[3, -1, 0]]


@pytest.mark.parametrize("match", [-1, 1, *WILD])
def test_a_match_outside_the_boxes_is_not_positive(match):
    targets, mask = run(
        "_contrib_box_encode", [[1]], [[match]], [[TALL]], [[FAR]], [1] * 4, [1] * 4
    )
    assert not targets.any()
    assert not mask.any()


def test_matching_refuses_positions_that_its_dtype_would_round():
    with pytest.raises(mx.MXNetError, match="exact up to 2048, but there are 2050 positions"):
        mx.nd.contrib.bipartite_matching(mx.nd.ones((1, 2050), dtype="float16"), threshold=0)


SCORE_MAPS = {"output_dim": 1, "group_size": 2, "pooled_size": 2}
POOLS = {
    "ROIPooling": {"pooled_size": (2, 2)},
    "_contrib_ROIAlign": {"pooled_size": (2, 2)},
    "_contrib_RROIAlign": {"pooled_size": (2, 2)},
    "_contrib_PSROIPooling": SCORE_MAPS,
    "_contrib_DeformablePSROIPooling": {**SCORE_MAPS, "no_trans": True},
}


def pool_ones(op, rois):
    rois = np.array(rois)[:, : 6 if op == "_contrib_RROIAlign" else 5]
    return run_both_ways(op, np.ones((2, 4, 5, 6)), rois, spatial_scale=1, **POOLS[op])


@pytest.mark.parametrize("op", POOLS)
def test_a_region_of_no_image_gives_zeros(op):
    output, gradients = pool_ones(op, [[index, 1, 1, 3, 3, 0] for index in [-1, 2, *WILD]])
    assert not output.any()
    assert not gradients[0].any()


@pytest.mark.parametrize("op", POOLS)
def test_a_wild_region_reads_only_the_image(op):
    values = np.random.default_rng(0).choice([*WILD, 1, 2, 3, 4], (300, 5))
    output, gradients = pool_ones(op, np.column_stack([np.ones(300), values]))
    assert ((output >= 0) & (output < 1.001)).all()
    assert np.isfinite(gradients[0]).all()
    assert not gradients[0][0].any()


@pytest.mark.parametrize(
    "op, roi",
    [
        ("_contrib_ROIAlign", [0, -90.25, -140.25, 109.75, 159.75]),
        ("_contrib_RROIAlign", [0, 9.75, 9.75, 300, 200, 90]),
    ],
)
def test_a_bin_far_larger_than_the_image_misses_no_sample(op, roi):
    image = np.random.default_rng(0).uniform(1, 2, (5, 30))
    y, x = np.arange(-0.75, 5), np.arange(-0.75, 30)
    total = interpolate(image, np.clip(y, 0, 4)[:, None], np.clip(x, 0, 29)).sum()
    output = run(op, image[None, None], [roi], pooled_size=(1, 1), spatial_scale=1)
    assert output.item() == pytest.approx(total / (200 * 300), rel=1e-5)


def test_nan_wins_in_a_region():
    output, gradients = run_both_ways(
        "ROIPooling", [[[[1, NAN, 2]]]], [[0, 0, 0, 2, 0]], pooled_size=(1, 1), spatial_scale=1
    )
    assert np.isnan(output).all()
    assert gradients[0].ravel().tolist() == [0, 1, 0]


@pytest.mark.parametrize("value", WILD)
@pytest.mark.parametrize(
    "op, others, attrs",
    [
        ("BilinearSampler", [], {}),
        ("_contrib_DeformableConvolution", [(1, 1, 1, 1)], {"no_bias": True}),
        ("_contrib_ModulatedDeformableConvolution", [(1, 1, 2, 2), (1,) * 4], {"no_bias": True}),
    ],
)
def test_a_wild_point_reads_nothing(op, others, attrs, value):
    attrs = attrs and {**attrs, "kernel": (1, 1), "num_filter": 1}
    inputs = np.ones((1, 1, 2, 2)), np.full((1, 2, 2, 2), value), *map(np.ones, others)
    output, gradients = run_both_ways(op, *inputs, **attrs)
    assert not any(x.any() for x in [output, *gradients])


def test_offsets_of_zero_do_not_pull_the_last_pixel_towards_zero():
    inputs = [[[[1, 4, 9]]]], np.zeros((1, 2, 1, 3)), np.ones((1, 1, 1, 1)), [0]
    _, gradients = run_both_ways(
        "_contrib_DeformableConvolution", *inputs, kernel=(1, 1), num_filter=1
    )
    assert gradients[1].ravel().tolist() == [0, 0, 0, 3, 5, 0]


def test_a_grid_of_one_row_lies_at_the_centre():
    grid = run("GridGenerator", [[1, 0, 0, 0, 1, 0]], transform_type="affine", target_shape=(1, 2))
    assert grid.ravel().tolist() == [-1, 1, 0, 0]


def test_shapes_follow_from_the_data():
    data = mx.sym.var("data", shape=(2, 24, 7, 5))
    attrs = {"kernel": (3, 2), "num_filter": 4, "num_group": 2, "num_deformable_group": 3}
    convolution = mx.sym.contrib.ModulatedDeformableConvolution(data, **attrs)
    assert convolution.infer_shape()[0][1:] == [(2, 36, 5, 4), (2, 18, 5, 4), (4, 12, 3, 2), (4,)]
    proposals = mx.sym.contrib.MultiProposal(data).infer_shape()
    assert proposals[:2] == ([(2, 24, 7, 5), (2, 48, 7, 5), (2, 3)], [(600, 5)])


IMAGES, ROIS = (2, 4, 5, 6), (3, 5)
BINS = {"pooled_size": (2, 3), "spatial_scale": 1}
MAPS = {**SCORE_MAPS, "spatial_scale": 1}
FILTERS = {"kernel": (1, 1), "num_filter": 3, "no_bias": True}

MISTAKES = [  # operator, input shapes, attributes, part of the message
    ("BilinearSampler", [IMAGES, (3, 2, 4, 4)], {}, "grid must have shape (2, 2, ?, ?)"),
    ("GridGenerator", [(2, 6)], {"transform_type": "affine"}, "a height and a width"),
    ("Correlation", [IMAGES] * 2, {"kernel_size": 2}, "must be odd, got 2"),
    ("Correlation", [IMAGES] * 2, {"max_displacement": 3}, "span 7, where the padded data has"),
    ("ROIPooling", [IMAGES, (3, 4)], BINS, "rois must have shape (?, 5)"),
    ("_contrib_ROIAlign", [IMAGES, ROIS], {**BINS, "sample_ratio": 65}, "at most 64 samples"),
    ("_contrib_ROIAlign", [IMAGES, ROIS], {**BINS, "position_sensitive": True}, "6 bins must"),
    ("_contrib_PSROIPooling", [IMAGES, ROIS], {**MAPS, "output_dim": 2}, "needs 2 x 2 channels"),
    ("_contrib_DeformablePSROIPooling", [IMAGES, ROIS, (3, 4, 2, 2)], MAPS, "twice a divisor"),
    ("_contrib_DeformableConvolution", [IMAGES] * 3, FILTERS, "'offset' must have shape (2, 2,"),
    ("_contrib_box_nms", [(3, 5)], {}, "coord_start=2, score_index=1 and id_index=-1 must name"),
    ("_contrib_box_iou", [(3, 4), (3, 5)], {}, "4 numbers, got shape (3, 5)"),
    ("_contrib_MultiBoxPrior", [IMAGES], {"sizes": "(1, x)"}, "tuple of float"),
    ("_contrib_MultiBoxPrior", [IMAGES], {"steps": 0.5}, "got (0.5,) and (0.5, 0.5)"),
    ("_contrib_MultiBoxDetection", [(1, 2, 1), (1, 4), (1, 1, 4)], {"background_id": 2}, "2 class"),
    ("_contrib_Proposal", [IMAGES, IMAGES, (2, 3)], {}, "cls_prob must have shape (?, 24, ?, ?)"),
]


@pytest.mark.parametrize("op, shapes, attrs, message", MISTAKES, ids=[row[0] for row in MISTAKES])
def test_a_mistake_raises_at_the_call(op, shapes, attrs, message):
    with pytest.raises(mx.MXNetError) as raised:
        find_operator(mx.nd, op)(*to_arrays(mx, floats(*map(np.ones, shapes))), **attrs)
    assert message in str(raised.value)
