"""Memory is shared with other libraries without a copy, at the right time and for long enough."""

import ctypes
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.child import run_child
from support.peers import run_in_peer

DTYPES = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"]
HAS_DLPACK_1 = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


class Capsule:
    """A library from before DLPack 1.0."""

    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, stream=None):
        return self.capsule

    def __dlpack_device__(self):
        return 1, 0


def live_bytes(device=None):
    nd.waitall()
    return mx.storage.memory_stats(device).live


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3)])
def test_both_ways_share_memory(dtype, shape):
    x = np.zeros(shape, dtype)
    a = nd.from_dlpack(x)
    back = np.from_dlpack(a)
    a[:] = 1
    a.wait_to_read()
    assert_array_equal(x, np.ones(shape, dtype), strict=True)
    assert_array_equal(back, x, strict=True)


def test_capsules_and_older_libraries():
    x = np.arange(6.0)
    for source in x[2:].__dlpack__(), Capsule(x[2:].__dlpack__()):
        assert np.shares_memory(np.from_dlpack(nd.from_dlpack(source)), x)
    a = nd.arange(6)
    for capsule in nd.to_dlpack_for_read(a[4:]), nd.to_dlpack_for_write(a[4:]):
        assert_array_equal(np.from_dlpack(Capsule(capsule)), [4, 5])
        with pytest.raises(ValueError, match="used once"):
            nd.from_dlpack(capsule)


@pytest.mark.skipif(not HAS_DLPACK_1, reason="this NumPy has neither flags nor options")
def test_numpy_may_write_copy_and_forbid_writing():
    a = nd.zeros(2)
    np.from_dlpack(a)[0] = 1
    np.from_dlpack(a, copy=True)[1] = 1
    assert_array_equal(a.asnumpy(), [1, 0])

    frozen = np.frombuffer(bytes(16))
    nd.from_dlpack(frozen)[:] = 1
    nd.waitall()
    assert not frozen.any()


@pytest.mark.parametrize(
    "lend, waits_for_readers",
    [(nd.to_dlpack_for_read, False), (nd.to_dlpack_for_write, True), (np.from_dlpack, True)],
)
def test_lending_waits(lend, waits_for_readers):
    a, ended = nd.zeros(1), []
    for use in "writes", "reads":
        mx.engine.push(lambda _, use=use: (time.sleep(0.2), ended.append(use)), **{use: [a]})
    lend(a)
    assert ended[: 1 + waits_for_readers] == ["writes", "reads"][: 1 + waits_for_readers]
    nd.waitall()


def test_an_array_that_comes_back_is_ordered_with_itself():
    a = nd.zeros(1)
    same = nd.from_dlpack(a)
    mx.engine.push(lambda *_: time.sleep(0.1), writes=[a])
    a += 1
    assert same.asscalar() == 1


def test_lent_memory_lasts_as_long_as_its_borrower():
    before = live_bytes()
    borrower, unused = np.from_dlpack(nd.ones(2**18)), nd.ones(2**18).to_dlpack_for_read()
    assert live_bytes() == before + 2**21
    del borrower, unused
    assert live_bytes() == before


def test_borrowed_memory_lasts_until_the_work_on_it_is_done():
    x = np.ones(100_000)
    alive, a = weakref.ref(x), nd.from_numpy(x)
    mx.engine.push(lambda *_: time.sleep(0.1), writes=[a])
    total = a[1:].sum()
    del x, a
    assert alive() is not None
    assert total.asscalar() == 99_999
    deadline = time.monotonic() + 10  # A worker drops it, once it has the interpreter's lock.
    while alive() is not None and time.monotonic() < deadline:
        time.sleep(0.001)
    assert alive() is None


def test_exit_with_loans_and_work_outstanding():
    code = """
        def churn():
            while True:
                mx.nd.exp(mx.nd.from_numpy(np.ones(200_000)))
        threading.Thread(target=churn, daemon=True).start()
        kept = [np.from_dlpack(mx.nd.ones(9)), mx.nd.ones(9).to_dlpack_for_read()]
        kept += [mx.nd.from_numpy(np.ones((300, 300))) for _ in range(100)]
        for _ in range(90):
            mx.nd.dot(kept.pop(), kept[-1])
        print("end")
    """
    for _ in range(3):
        assert run_child(code) == "end"


def test_from_numpy_shares_and_freezes_or_else_copies():
    x = np.arange(6).reshape(2, 3)
    copied, turned = nd.from_numpy(x, zero_copy=False), nd.from_numpy(x.T, zero_copy=False)
    assert x.flags.writeable
    shared, frozen = nd.from_numpy(x), nd.from_numpy(x)
    assert not x.flags.writeable
    sharing = [np.shares_memory(np.from_dlpack(a), x) for a in (copied, shared, frozen)]
    assert sharing == [False, True, False]
    assert_array_equal(turned.asnumpy(), x.T, strict=True)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: nd.from_dlpack(np.ones((2, 3)).T), BufferError, "not contiguous"),
        (lambda: nd.from_dlpack(np.ones(4)[::-1]), BufferError, "not contiguous"),
        (lambda: nd.from_dlpack(np.ones(2, "complex64")), BufferError, "type code 5 and 64 bits"),
        (lambda: nd.from_dlpack(np.ones(9, "uint8")[1:].view("int32")), BufferError, "aligned"),
        (lambda: nd.from_dlpack([1]), TypeError, "got list"),
        (lambda: nd.from_numpy(np.ones((2, 3)).T), ValueError, "zero_copy=False"),
        (lambda: nd.ones(1).__dlpack__(dl_device=(2, 0)), BufferError, "device"),
    ],
)
def test_what_cannot_be_shared_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


class Relay:
    """Another library's tensor over the memory of an array."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream, max_version):
        assert stream == 1
        capsule = self.array.to_dlpack_for_write()
        disown(capsule)
        return capsule


def disown(capsule):
    """Clears a tensor's deleter, by which Plait would know it for its own."""
    address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = address_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_void_p.from_address(tensor + 56).value = None


@pytest.mark.gpu
def test_arrays_on_a_gpu():
    a = nd.arange(6, ctx=mx.gpu())
    assert a.__dlpack_device__() == (2, 0)
    borrowed = nd.from_dlpack(Relay(a[3:]))
    assert borrowed.context == mx.gpu()
    borrowed *= 2
    borrowed.wait_to_read()
    assert_array_equal(nd.from_dlpack(a).asnumpy(), [0, 1, 2, 6, 8, 10])
    on_host = nd.from_dlpack(a.__dlpack__(dl_device=(1, 0)))
    assert (on_host.context, on_host[5].asscalar()) == (mx.cpu(), 10)

    before = live_bytes(mx.gpu())
    capsule = nd.ones(1024, mx.gpu()).to_dlpack_for_read()
    assert live_bytes(mx.gpu()) > before
    del capsule
    assert live_bytes(mx.gpu()) == before


@pytest.mark.peers
def test_pytorch_shares_both_ways():
    snippet = """
        sys.path.insert(0, str(package))
        from plait import nd

        for name in [*map(str, dtypes), "bfloat16"]:
            theirs = torch.zeros(2, 3, dtype=getattr(torch, name))
            ours = nd.from_dlpack(theirs)
            ours[1] = 1
            back = torch.from_dlpack(ours)
            assert (back.data_ptr(), back.dtype) == (theirs.data_ptr(), theirs.dtype), name
            assert theirs.float().sum(1).tolist() == [0, 3], name

        ours = nd.ones((300, 300))
        product = torch.utils.dlpack.from_dlpack(nd.dot(ours, ours).to_dlpack_for_read())
        out["product"] = product.numpy()
        out["doubled"] = nd.from_dlpack(torch.utils.dlpack.to_dlpack(product + 1)) * 2
        for _ in range(50):  # Still pending at exit.
            nd.dot(nd.from_dlpack(torch.ones(300, 300)), ours)
    """
    package = str(Path(mx.__file__).parents[1])
    result = run_in_peer("torch", snippet, package=package, dtypes=DTYPES)
    assert (result["product"] == 300).all()
    assert (result["doubled"] == 602).all()
