"""Wrong ranks, sizes, dtypes, elements and attributes give a result, or an error that names the
operator. `--hostile-rounds 50` tries longer, and `-k` chooses operators.
"""

import pytest

from support import hostile_child
from support.hostile_calls import hostile_calls, operators_with_rows
from support.hostile_child import Call, find_faults

MOST_SHOWN = 5
LEAVES_OUT_UNSET = """
globals()["find_operator"] = lambda *_: lambda code, out=(): out or mx.nd.ones(1)
_run_on_arrays(call)
"""


@pytest.mark.parametrize("name", operators_with_rows())
def test_hostile_calls_do_no_harm(name, pytestconfig):
    device = pytestconfig.getoption("--device")
    repeats = 4 if device == "cpu" else 1  # The emulator is slow.
    for seed in range(pytestconfig.getoption("--hostile-rounds")):
        calls = list(hostile_calls(name, seed, repeats))
        if faults := find_faults(calls, device):
            pytest.fail("\n".join(faults[-MOST_SHOWN:]), pytrace=False)


@pytest.mark.parametrize(
    "code, fault",
    [
        ("os.abort()", "ends the process with status -6"),
        ("import time; time.sleep(100)", "hangs"),
        ("raise mx.MXNetError('[exp] no')", "does not name it"),
        ("np.ones(1 << 28)", "raises MemoryError"),
        ("m = Margins(0); m.like(mx.nd.ones(1)); m._wholes[0][0][:] = 1; m.check()", "outside"),
        (LEAVES_OUT_UNSET, "leaves part of an output unset"),
    ],
)
def test_harm_is_noticed(code, fault, monkeypatch):
    if fault == "hangs":
        monkeypatch.setattr(hostile_child, "SECONDS_FOR_A_CALL", 0.3)
    [report] = find_faults([Call("relu", [], {"code": code}, False)], "cpu", hostile_child.run_code)
    assert report.startswith("relu(code=")
    assert fault in report.splitlines()[-1]
