"""What a pass does with a gradient or an output: nothing, overwrite it, or add to it."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

#: In the order of the core's codes.
REQUESTS = ("null", "write", "add")
NULL, WRITE, ADD = range(len(REQUESTS))

#: One for all arguments, a list in their order, or a dict by name.
Requests: TypeAlias = str | Sequence[str] | Mapping[str, str]


def request_code(grad_req: str) -> int:
    if grad_req not in REQUESTS:
        raise ValueError(f"grad_req must be 'write', 'add' or 'null', got {grad_req!r}")
    return REQUESTS.index(grad_req)


def requests_by_name(grad_req: Requests, names: list[str]) -> dict[str, str]:
    """A name that a dict lacks gets "null"."""
    if isinstance(grad_req, str):
        requests = dict.fromkeys(names, grad_req)
    elif isinstance(grad_req, Mapping):
        requests = {name: grad_req.get(name, "null") for name in names}
    elif len(grad_req) == len(names):
        requests = dict(zip(names, grad_req, strict=True))
    else:
        raise ValueError(f"grad_req needs an item for each of {names}, got {len(grad_req)}")
    for name, request in requests.items():
        if request not in REQUESTS:
            raise ValueError(f"grad_req of {name!r} must be null, write or add, got {request!r}")
    return requests
