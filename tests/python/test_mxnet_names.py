"""Plait has MXNet's operators, names and signatures, apart from those that are listed here.

Each list maps a pattern to its reason, and docs/mxnet.md tells users the same. A pattern that
excuses nothing fails too.
"""

import ast
import inspect
import json
import re

import pytest

import plait as mx
from support import survey
from support.operator_calls import find_operator
from support.operator_cases import varied_cases
from support.peers import run_in_peer

pytestmark = pytest.mark.peers

ABSENT_OPERATORS = {
    r"_(cond|foreach|while_loop)": "control flow",
    r"_sparse_(?!retain$|adagrad_update$).*": "aliases: nd.sparse has the operators themselves",
    r"_scatter_(elemwise_div|minus_scalar|plus_scalar)"
    r"|_contrib_(edge_id|dgl_.*|group_adagrad_update)": "rare sparse ones",
    r"_contrib_((de|re)?quantize.*|calibrate_entropy)|_sg_mkldnn_.*": "quantisation",
    # Of these, Plait has the few that the graphs of Gluon's models hold.
    r"(?!_np_(reshape|sum|cumsum)$|_npi_(add|subtract|(multiply|power)_scalar)$|_npx_sigmoid$)"
    r"_np[ix]?_.*": "the NumPy interface",
    r"_cv.*|_imdecode": "image decoding",
    r"_contrib_(allclose|count_sketch|i?fft|gradientmultiplier|hawkesll|quadratic|.*_ste)": (
        "rare contributions"
    ),
    r".*_backward.*|_NoGradient|_grad_add|_identity_with_attr_like_rhs": (
        "gradients are built from other operators"
    ),
    r"_(CachedOp.*|CrossDeviceCopy|CustomFunction|NDArray|Native|copyto|onehot_encode|set_value"
    r"|zeros_without_dtype)": "MXNet's own machinery",
}

OTHER_ARGUMENTS = {
    r"BatchNorm_v1:eps|IdentityAttachKLSparseReg:sparseness_target": "the states are inputs",
    r"UpSampling:scale|_multi_(mp_)?adamw_update:lrs|preloaded_multi_.*:(momentum|rescale_grad)": (
        "the inputs beside the list have names, and the attributes are keywords in any case"
    ),
    r"Pooling_v1:pooling_convention": "it is Pooling",
    r"_image_normalize:(mean|std)": "one number stands for every channel",
    r"_linspace:(stop|step)": "MXNet lists the attributes of _arange, which it does not take",
}

NOT_COMPARED = {
    r"Custom": "it has no formula of its own",
    r"reset_arrays": "it has no output",
    r"batch_take": "MXNet takes int32 indices alone, and a row has one dtype",
    r"_scatter_set_nd": "MXNet's works only in place",
}

ABSENT_NAMES = {
    r".*\.contrib\.(cond|foreach|while_loop)": "control flow",
    r".*\.contrib\.rand_zipfian": "a rare contribution",
    r".*\.as_n[dp]_ndarray": "the NumPy interface",
    r"operator\.CustomOpProp\.infer_storage_type.*": "sparse arrays",
    r"operator\.(NDArrayOp|NumpyOp|PythonOp)": "CustomOp replaced them",
    r"io\.Image(DetRecordIter|RecordInt8Iter|Record.*_v1)": "rare and superseded iterators",
    r"io\.MXDataIter": "it wraps a handle of MXNet's C interface",
    r"nd\.imdecode": "image.imdecode replaced it",
    r"image\.(.*Det.*|CreateMultiRandCropAugmenter)": "iterators and augmenters for detection",
    r"nd(\.op)?\.CachedOp|.*\.handle": "MXNet's C interface",
    r"sym\.Symbol\.(get_backend_symbol|optimize_for)|executor\.Executor\.get_optimized_symbol": (
        "bind optimises, and Executor.plan shows the result"
    ),
    r"sym\.Symbol\.gradient|rnn\.rnn_unroll|optimizer\..*\.set_lr_scale": "it only raises in MXNet",
    r"optimizer\.(NDabs|contrib\.register)": "they are nd.abs and optimizer.register",
    r"metric\.PearsonCorrelation\.(reset_micro|update_cov|update_variance)": "its own helpers",
    r"nd\.(get_indexing_dispatch_code|get_oshape_of_gather_nd_op|indexing_key_expand_.*)": (
        "helpers of MXNet's subscripts"
    ),
    r"nd\.utils\.(array|empty|zeros)": "they are in nd",
    r".*\.__([ir]?div|nonzero)__": "Python 2",
    r"sym\.Symbol\.__(i(add|sub|mul|truediv)|copy|deepcopy)__": "Python's own fallbacks do these",
    r"executor\.Executor\.(arg|aux|grad)_dict": "each executor has these, but not the class",
    r"test_utils\.(download.*|get_(mnist.*|cifar10|(zip|bz2)_data|im2rec_path))": "downloads",
    r"test_utils\.(.*sparse.*|shuffle_csr_column_indices)": "sparse arrays",
    r"test_utils\.(assign_each2?|checkShapes|locationError|effective_dtype|get_(etol|tols|tolerance)"
    r"|(chi_square|mean|var)_check|gen_buckets_probs_with_ppf|verify_generator|compare_optimizer"
    r"|create_(2d_tensor|vector)|get_identity_mat.*|new_.*matrix.*|discard_stderr|has_tvm_ops|is_.*"
    r"|check_gluon_hybridize_consistency)": "helpers of MXNet's own tests",
}

OTHER_SIGNATURES = {
    r"(nd\.NDArray|executor\.Executor):handle": "functions make these, from no C handle",
    r"nd\.NDArray\.broadcast_to:shape": "it passes on any arguments to the operator",
    r"model\.FeedForward\.(fit|create):eval_end_callback": "Module.fit logs the validation",
    r"rnn\.Conv\w+Cell:prefix": "None stands for MXNet's prefix",
    r"sym\.Group:create_fn": "there is one class of symbol",
}


@pytest.fixture(scope="module")
def mxnet():
    snippet = inspect.getsource(survey) + "import json\nout['survey'] = json.dumps(survey(mx))"
    return json.loads(str(run_in_peer("mxnet", snippet)["survey"]))


@pytest.fixture(scope="module")
def shared_operators(mxnet):
    return sorted(mxnet["operators"].keys() & mx.operator.get_all_registered_operators())


def assert_all_are_excused(differences, excuses):
    """`differences` maps a name to what is wrong with it."""
    faults = [
        f"{name}: {what}"
        for name, what in sorted(differences.items())
        if not any(re.fullmatch(pattern, name) for pattern in excuses)
    ]
    faults += [
        f"nothing needs the excuse {pattern}"
        for pattern in excuses
        if not any(re.fullmatch(pattern, name) for name in differences)
    ]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


def test_the_operators_are_there(mxnet, shared_operators):
    absent = mxnet["operators"].keys() - shared_operators
    assert_all_are_excused(dict.fromkeys(absent, "is absent"), ABSENT_OPERATORS)
    for name in shared_operators:
        assert callable(find_operator(mx.nd, name))
        assert callable(find_operator(mx.sym, name))


def arguments(names, types):
    """The names and defaults in the order of a call: the inputs first."""
    pairs = [(name, kind) for name, kind in zip(names, types, strict=True) if name != "num_args"]
    inputs = [(name, None) for name, kind in pairs if re.match("NDArray|Symbol", kind)]
    return inputs + [(name, default_in(kind)) for name, kind in pairs if (name, None) not in inputs]


def default_in(summary):
    """MXNet prints six digits of a float32, and writes some of its Nones as empty things."""
    text = summary.partition("default=")[2].strip("'") if "default=" in summary else "required"
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text or None
    if isinstance(value, list | tuple):
        return [item and float(f"{item:.6g}") for item in value] or None
    return value and float(f"{value:.6g}")


def test_operators_take_mxnets_arguments(mxnet, shared_operators):
    """Plait's own attributes may follow, and one that MXNet requires may have a default."""
    differences = {}
    for name in shared_operators:
        _, names, types = mx.operator.get_operator_arguments(name)
        ours = sorted(arguments(names, types), key=lambda pair: names.index(pair[0]))
        differences |= compare(name, arguments(*mxnet["operators"][name]), ours)
    assert_all_are_excused(differences, OTHER_ARGUMENTS)


def compare(owner, theirs, ours):
    """The first parameter whose name or place differs, and those before it whose defaults do."""
    differences = {}
    for place, (name, default) in enumerate(theirs):
        if place >= len(ours) or ours[place][0] != name:
            return differences | {f"{owner}:{name}": f"is not at {place} in {list(dict(ours))}"}
        if default not in ("required", ours[place][1]):
            differences[f"{owner}:{name}"] = f"defaults to {ours[place][1]}, not {default}"
    return differences


def test_every_operator_is_compared_on_random_shapes_and_attributes(shared_operators):
    """By `test_matches_mxnet` in tests/operator/test_table.py, unless its rows say why not."""

    def canonical(names):
        return {mx._core.describe_operator(name).name for name in names}

    left_out = canonical(shared_operators) - canonical(case.op for case in varied_cases(4))
    assert_all_are_excused(dict.fromkeys(left_out, "has no varied row"), NOT_COMPARED)


def operator_behind(path, mxnet):
    """The operator whose generated function this is, if it is one."""
    match = re.fullmatch(r"(?:nd|sym)(?:\.op|\.(contrib|image|linalg))?\.(\w+)", path)
    name = match and (f"_{match[1]}_{match[2]}" if match[1] else match[2])
    return name if name in mxnet["operators"] else None


def test_the_public_names_are_there(mxnet):
    absent = [
        path
        for path in mxnet["names"]
        if survey.find(mx, path) is None and not operator_behind(path, mxnet)
    ]
    members_of_absent_classes = {path for path in absent if path.rpartition(".")[0] in absent}
    absent = set(absent) - members_of_absent_classes
    assert_all_are_excused(dict.fromkeys(absent, "is absent"), ABSENT_NAMES)


def test_functions_take_mxnets_arguments(mxnet):
    differences = {}
    for path, theirs in mxnet["names"].items():
        ours = survey.parameters_of(survey.find(mx, path))
        is_generated = hasattr(survey.find(mx, path), "__signature__")
        is_special = path.endswith("__")  # Python itself passes their arguments, by position.
        if theirs is not None and ours is not None and not (is_generated or is_special):
            differences |= compare(path, theirs, ours)
    assert_all_are_excused(differences, OTHER_SIGNATURES)
