import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    """Runs code as a script in a folder of its own, under `plait run` or else under Python."""

    def run_script(code, *arguments, launcher=("-m", "plait", "run"), **environment):
        (tmp_path / "my app").mkdir(exist_ok=True)
        (tmp_path / "my app" / "script.py").write_text(textwrap.dedent(code))
        process = subprocess.run(
            [sys.executable, *launcher, "my app/script.py", *arguments],
            cwd=tmp_path,
            env=os.environ | environment,
            input="typed",
            capture_output=True,
            text=True,
        )
        return process.returncode, process.stdout, process.stderr

    return run_script


def test_a_check_of_the_version_sees_the_api_that_plait_has(run):
    assert run("import mxnet; print(mxnet.__version__)") == (0, "1.9.1\n", "")


def test_imports_give_plaits_own_modules(run):
    code = """
        import importlib.util, sys
        assert importlib.util.find_spec("mxnet")
        import mxnet.ndarray as nd
        import mxnet, mxnet.symbol.contrib, mxnet.visualization
        from mxnet import autograd, sym
        from mxnet.io import NDArrayIter
        from mxnet.image.image import imresize
        from mxnet.io.io import DataBatch
        from mxnet.kvstore.kvstore import KVStore
        from mxnet.module.base_module import BaseModule
        from mxnet.module.bucketing_module import BucketingModule
        from mxnet.module.python_module import PythonLossModule
        from mxnet.module.sequential_module import SequentialModule
        from mxnet.ndarray import *
        from mxnet.ndarray.ndarray import NDArray
        from mxnet.rnn.io import BucketSentenceIter
        from mxnet.rnn.rnn import save_rnn_checkpoint
        from mxnet.rnn.rnn_cell import LSTMCell
        import plait

        assert mxnet is plait and nd is plait.nd and sym is plait.sym and zeros is nd.zeros
        assert NDArrayIter is plait.io.NDArrayIter and BaseModule is plait.mod.BaseModule
        assert nd.__name__ == nd.__spec__.name == "plait.ndarray"
        print({m.__name__.split(".")[0] for n, m in sys.modules.items() if n.startswith("mxnet")})
    """
    assert run(code) == (0, "{'plait'}\n", "")


@pytest.mark.parametrize("ending", ["sys.exit(7)", "sys.exit('why')", "(lambda: 1 / 0)()", "("])
def test_the_program_runs_as_under_python(ending, run):
    code = f"""
        import sys, __main__
        print(sys.argv, __name__, __file__, __main__.__file__, sys.path[0], input())
        print("/elsewhere" in sys.path)
        {ending}
    """
    arguments = code, "--help", "--", "a b", "--gpu"
    expected = run(*arguments, launcher=(), PYTHONPATH="/elsewhere")
    assert run(*arguments, PYTHONPATH="/elsewhere") == expected
    assert expected[0] != 0


def test_children_get_plait_too(run):
    code = """
        import multiprocessing, subprocess, sys

        def double(x):
            import mxnet as mx
            return mx.nd.array([x]) * 2

        if __name__ == "__main__":
            for method in ["spawn", "forkserver", "fork"]:
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(double, [21]).asscalar(), flush=True)
            subprocess.run([sys.executable, "-c", "import mxnet; print(mxnet.__name__)"])
    """
    assert run(code)[:2] == (0, "42.0\n42.0\n42.0\nplait\n")


def test_what_plait_lacks_is_an_import_error_that_says_so(run):
    code = """
        for statement in [
            "import mxnet.notebook",
            "from mxnet import notebook",
            "from mxnet.notebook.callback import LiveLearningCurve",
            "from mxnet.io import MXDataIter",
        ]:
            try:
                exec(statement)
            except ImportError as error:
                print(str(error).partition(" (")[0])
    """
    parts = ["notebook"] * 3 + ["io.MXDataIter"]
    assert run(code)[1].splitlines() == [f"Plait does not have mxnet.{part}" for part in parts]
