"""What the rest of Plait may do with an executor, beyond what its users can."""

from collections.abc import Callable, Collection, Mapping

from ..ndarray import NDArray
from ._executor import Executor, Watcher
from ._resizing import Shape
from ._streaming import Stream


def resize(executor: Executor, shapes: Mapping[str, Shape], followers: Collection[str]) -> None:
    """Binds these variables to new arrays, and the `followers` to those that then fit."""
    executor._resize(shapes, followers)


def stream_of(executor: Executor) -> Stream | None:
    """What it carries from pass to pass. None if it does not stream."""
    return executor._stream


def watch(
    executor: Executor,
    callback: Callable[[str, NDArray], object],
    with_inputs: bool,
    when: Callable[[], bool],
) -> None:
    """As `set_monitor_callback`, for only the passes before which `when()` is true."""
    executor._watcher = Watcher(callback, bool(with_inputs), when)
