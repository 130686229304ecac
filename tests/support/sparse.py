"""Random sparse values, and a check of a sparse array against a dense NumPy one."""

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal


def scattered(rng, *shape, density=0.4):
    """Halves between -4 and 4, of which most are zero, and so is every third row."""
    values = rng.integers(-8, 9, shape) / 2 * (rng.random(shape) < density)
    values[1::3] = 0
    return values.astype(np.float32)


def check(array, stype, expected, rows=None):
    """SciPy or NumPy spreads the parts out. `rows` are those that must be stored."""
    assert (array.stype, array.shape) == (stype, np.shape(expected))
    assert_allclose(array.asnumpy(), expected, 1e-5, 1e-5)
    if stype == "default":
        return
    array.check_format()
    data, indices = array.data.asnumpy(), array.indices.asnumpy()
    if stype == "csr":
        spread = scipy.sparse.csr_matrix((data, indices, array.indptr.asnumpy()), array.shape)
        spread = spread.toarray()
    else:
        spread = np.zeros(array.shape)
        spread[indices] = data
    assert_allclose(spread, expected, 1e-5, 1e-5)
    if rows is not None:
        assert_array_equal(indices, np.unique(rows))
