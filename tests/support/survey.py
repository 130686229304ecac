"""Lists the public names, signatures and operators of `mx`, which is Plait or MXNet."""

import functools
import inspect
import numbers

MODULES = [
    *(
        top + part
        for top in ("nd", "sym")
        for part in ("", ".op", ".contrib", ".image", ".linalg", ".random")
    ),
    *("nd.utils", "attribute", "autograd", "executor", "monitor", "name", "operator", "random"),
    *("image", "io", "mod", "model", "recordio", "rnn", "test_utils"),
    *("callback", "contrib.tensorboard", "init", "lr_scheduler", "metric"),
    *("optimizer", "optimizer.contrib"),
]


def find(mx, path):
    """None if it is not there."""
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), mx)


def public_paths(mx):
    for path in MODULES:
        module = find(mx, path)
        for name in dir(module):
            value = getattr(module, name)
            if name.startswith("_") or not callable(value) or not _belongs(value, name, module):
                continue
            yield f"{path}.{name}"
            if inspect.isclass(value):
                yield from (f"{path}.{name}.{m}" for m in dir(value) if _is_public_member(m))


def _belongs(value, name, module):
    """Whether the module offers it, and has not merely imported it."""
    home = getattr(value, "__module__", "")
    return name in getattr(module, "__all__", ()) or home.startswith(module.__name__)


def _is_public_member(name):
    """Operators such as `__add__` count, and the machinery of a class does not."""
    if not name.startswith("_"):
        return True
    machinery = "__del__ __dict__ __module__ __slots__ __weakref__ __getstate__ __setstate__"
    return name.endswith("__") and name not in machinery.split() and not hasattr(object, name)


def parameters_of(value):
    """The name and default of each that may be given by position; None if it is no function."""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return None
    return [[p.name, _text(p.default)] for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]


def _text(default):
    if default is inspect.Parameter.empty:
        return "required"
    if inspect.isclass(default) or inspect.ismodule(default):
        return default.__name__
    if callable(default):
        return "a function"
    if isinstance(default, numbers.Real):
        return repr(float(default))
    return "None" if repr(default) == "_Null" else repr(default)


def survey(mx):
    names = mx.operator.get_all_registered_operators()
    return {
        "names": {path: parameters_of(find(mx, path)) for path in public_paths(mx)},
        "operators": {name: mx.operator.get_operator_arguments(name)[1:] for name in names},
    }
