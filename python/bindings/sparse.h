#pragma once

#include <optional>
#include <tuple>

#include "ndarray/row_gradient.h"
#include "ndarray/sparse_array.h"
#include "python/bindings/bindings.h"

namespace plait::python {

/// The fields of a `SparseArray`, as Python passes them.
using SparseRecord = std::tuple<int, Shape, NDArray, NDArray, std::optional<NDArray>>;

SparseArray FromRecord(const SparseRecord& record);
SparseRecord ToRecord(const SparseArray& array);

/// Hands Python the call of an operator with a sparse array among its arguments.
py::object CallOnSparse(py::handle name, const py::tuple& args, const py::dict& kwargs);

/// The attached gradient, dense or sparse, or None.
py::object GradientOf(const Tracked& array);

}  // namespace plait::python
