"""A mistake raises at the call, and the message names the operator and the values."""

import numpy as np
import pytest

import plait as mx
from support.operator_calls import find_operator, to_arrays

CUBE = (2, 3, 4)

MISTAKES = [  # operator, input shapes, attributes, part of the message
    ("Reshape", [CUBE], {"shape": (5, 5)}, "24 elements of shape (2, 3, 4) cannot take"),
    ("Reshape", [CUBE], {"shape": (5, -1)}, "cannot take the shape (5, ?)"),
    ("Reshape", [CUBE], {"shape": (-1, -1)}, "more than one extent to be deduced"),
    ("Reshape", [CUBE], {"shape": (-5,)}, "(-5,) has an extent below -4"),
    ("Reshape", [CUBE], {"shape": (0, 0, -3)}, "more than the input's 3 axes"),
    ("Reshape", [CUBE], {"shape": (0, 0, -4, 2)}, "-4 needs two extents"),
    ("Reshape", [CUBE], {"shape": (-4, -1, -1, -2)}, "-4 needs two extents"),
    ("Reshape", [CUBE], {"shape": (0, 0, -4, 3, -1)}, "(4,) cannot take the shape (3, ?)"),
    ("Reshape", [CUBE], {"shape": (2**32, 2**32, -1)}, "too many elements"),
    ("reshape_like", [CUBE, (5, 5)], {}, "cannot take the shape (5, 5)"),
    ("reshape_like", [CUBE, CUBE], {"lhs_begin": 4}, "lhs_begin=4 and lhs_end=None"),
    ("expand_dims", [CUBE], {"axis": 4}, "axis 4 is out of range"),
    ("squeeze", [CUBE], {"axis": 1}, "axis 1 must have extent 1, got 3"),
    ("transpose", [CUBE], {"axes": (1, 0)}, "all 3 axes, got (1, 0)"),
    ("transpose", [CUBE], {"axes": (0, 2, -1)}, "name axis 2 twice"),
    ("Concat", [CUBE, (3, 3, 4)], {}, "differ on axis 1 alone, got (3, 3, 4)"),
    ("Concat", [CUBE, (2, 3)], {}, "differ on axis 1 alone, got (2, 3)"),
    ("Concat", [CUBE, CUBE], {"dim": 3}, "axis 3 is out of range"),
    ("stack", [CUBE, (2, 3, 5)], {}, "one shape, got (2, 3, 4) and (2, 3, 5)"),
    ("SliceChannel", [CUBE], {"num_outputs": 2}, "3 positions of axis 1 do not make 2 equal parts"),
    ("SliceChannel", [CUBE], {"num_outputs": 1, "squeeze_axis": True}, "on axis 1, got 3"),
    ("_split_v2", [CUBE], {"indices": (0, 2, 1)}, "never fall, got (0, 2, 1)"),
    ("_split_v2", [CUBE], {"indices": (0, 4)}, "(0, 4) pass the 3 positions of axis 1"),
    ("reverse", [CUBE], {"axis": (0, -3)}, "name axis 0 twice"),
    ("depth_to_space", [(1, 6, 2, 2)], {"block_size": 2}, "squared, 4, got 6"),
    ("space_to_depth", [(1, 1, 2, 3)], {"block_size": 2}, "multiples of block_size, 2"),
    ("diag", [CUBE], {"axis1": 2, "axis2": -1}, "both are axis 2"),
    ("repeat", [CUBE], {"repeats": 2**62}, "too many elements"),
    ("tile", [CUBE], {"reps": (2, -1)}, "not be negative, got (2, -1)"),
    ("broadcast_axis", [CUBE], {"axis": 1, "size": 6}, "axis 1 must have extent 1, got 3"),
    ("_np_reshape", [CUBE], {"newshape": (-2, 4)}, "one extent of -1, and no other"),
    ("_arange", [], {"start": 3, "step": 0}, "step must not be 0"),
    ("_arange", [], {"start": 0, "stop": np.inf}, "steps of 1 from 0 to inf"),
    ("topk", [CUBE], {"k": 5}, "at most the 4 elements that there are to choose from, got 5"),
    ("cumsum", [CUBE], {"axis": (1, -2)}, "name axis 1 twice"),
    ("normalize_moments", [(2,), (2,), (2,)], {}, "one number with no more axes"),
    ("_histogram", [CUBE], {"bin_cnt": 2, "range": (4, 1)}, "the lower first, got (4, 1)"),
    ("_histogram", [CUBE, (1,)], {}, "at least 2 edges, got 1"),
    ("slice_axis", [CUBE], {"axis": -4, "begin": 0, "end": 1}, "axis -4 is out of range"),
    ("broadcast_to", [CUBE], {"shape": (2, 6, 4)}, "axis 1 must have extent 1 or 6"),
    ("broadcast_to", [CUBE], {"shape": (3, 4)}, "fewer axes"),
    ("broadcast_to", [(1,)], {"shape": (-1,)}, "(-1,) has a negative extent"),
    ("broadcast_like", [CUBE, CUBE], {"lhs_axes": (0,)}, "equally long, got (0,) and ()"),
    ("broadcast_add", [CUBE, (3,)], {}, "got 4 and 3"),
    ("where", [(3,), CUBE, CUBE], {}, "an element for each of the 2 rows, got 3"),
    ("where", [(2, 3), CUBE, CUBE], {}, "(2, 3), but (2, 3, 4) is expected"),
    ("complex_real", [(2, 3)], {}, "must have an even extent, got 3"),
    ("complex_mul", [CUBE, CUBE], {"operands": "cr"}, "(2, 3, 8), but (2, 3, 4) is expected"),
    (
        "multi_sgd_update",
        [CUBE] * 2,
        {"lrs": (1, 2), "wds": (0,)},
        "each of the 1 weight(s), got 2",
    ),
    ("multi_sgd_update", [CUBE] * 3, {"lrs": (1,), "wds": (0,)}, "(weight_0, grad_0), got 3"),
    ("preloaded_multi_sgd_update", [CUBE, CUBE, (1,), (2,)], {}, "'wds' must have shape (1,)"),
    ("lamb_update_phase2", [CUBE, CUBE, (1,), (0,)], {"lr": 1}, "'r2' must have shape (1,)"),
    ("sum", [CUBE], {"axis": 3}, "axis 3 is out of range"),
    ("sum", [CUBE], {"axis": (0, -3)}, "name axis 0 twice"),
    ("max", [(0, 3)], {"axis": 0}, "axis 0 has no element"),
    ("argmin", [(3, 0)], {}, "axis 1 has no element"),
    ("_contrib_boolean_mask", [CUBE, (3,)], {}, "'index' must have shape (2,), got (3,)"),
    ("softmax", [CUBE], {"axis": 3}, "axis 3 is out of range"),
    ("softmax", [CUBE], {"temperature": 0}, "must be positive and finite, got 0"),
    ("softmax", [CUBE], {"dtype": "int32"}, "got int32"),
    ("softmax", [CUBE, (2, 4)], {"use_length": True}, "'length' must have shape (2, 3)"),
    ("SoftmaxOutput", [(2, 3), (3,)], {}, "(2,) for class numbers or (2, 3) for probabilities"),
    ("SoftmaxOutput", [(2,), (2,)], {"multi_output": True}, "rank 2 or more, got 1"),
    ("SoftmaxOutput", [(2, 3), (2,)], {"smooth_alpha": 2}, "from 0 to 1, got 2"),
    ("Dropout", [CUBE], {"p": 1.5}, "from 0 to 1, got 1.5"),
    ("Dropout", [CUBE], {"axes": (3,)}, "axis 3 is out of range"),
    ("_random_uniform", [], {"low": 2, "shape": 1}, "finite range, got 2 and 1"),
    ("_random_uniform", [], {"shape": 1, "dtype": "int32"}, "got int32"),
    ("_random_normal", [], {"scale": -1, "shape": 1}, "0 or more, got -1"),
    ("_random_randint", [], {"low": 2, "high": 2, "shape": 1}, "less than high, got 2 and 2"),
    ("_random_randint", [], {"low": 0, "high": 2**31 + 1, "shape": 1}, "int32 cannot hold"),
    ("sgd_update", [CUBE, CUBE], {}, "'lr' is required"),
    ("sgd_mom_update", [CUBE, CUBE, (3,)], {"lr": 1}, "'mom' must have shape (2, 3, 4), got (3,)"),
]


@pytest.mark.parametrize("op, shapes, attrs, message", MISTAKES, ids=[row[0] for row in MISTAKES])
def test_a_mistake_raises_at_the_call(op, shapes, attrs, message):
    inputs = to_arrays(mx, [np.ones(shape, "float32") for shape in shapes])
    with pytest.raises(mx.MXNetError) as raised:
        find_operator(mx.nd, op)(*inputs, **attrs)
    assert str(raised.value).startswith(f"[{op}]")
    assert message in str(raised.value)
