"""What `import mxnet` finds under `plait run`. It puts Plait's own modules in its place."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

import plait

# Modules of MXNet whose names Plait has in the package above.
_MERGED = {
    "plait.image.image",
    "plait.io.io",
    "plait.kvstore.kvstore",
    "plait.module.base_module",
    "plait.module.bucketing_module",
    "plait.module.module",
    "plait.module.python_module",
    "plait.module.sequential_module",
    "plait.optimizer.optimizer",
    "plait.rnn.io",
    "plait.rnn.rnn",
    "plait.rnn.rnn_cell",
}


class _Aliases:
    """Finds and loads `mxnet.x` as the very module `plait.x`, so that no state exists twice."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, part = name.partition(".")
        if package not in ("mxnet", "plait") or not part:
            return None
        own = f"plait.{part}"
        if own not in _MERGED and own not in sys.modules and not PathFinder.find_spec(own, path):
            # `from mxnet import x` asks for "plait.x", and lets an error of another name through.
            raise ModuleNotFoundError(
                f"Plait does not have mxnet.{part} (`plait run` gives Plait for `import mxnet`)",
                name=f"mxnet.{part}",
            )
        if package == "plait" and own not in _MERGED:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do: an import gives whatever is in `sys.modules` when it ends."""

    def exec_module(self, placeholder: ModuleType) -> None:
        own = "plait." + placeholder.__name__.partition(".")[2]
        real = importlib.import_module(own.rpartition(".")[0] if own in _MERGED else own)
        sys.modules[placeholder.__name__] = real


plait.__version__ = "1.9.1"  # Programs check it against the MXNet that they need.
sys.meta_path.insert(0, _Aliases())
sys.modules[__name__] = plait
