#include "ndarray/sparse_array.h"

#include <string>
#include <vector>

#include "ndarray/invoke.h"
#include "operator/axes.h"

namespace plait {
namespace {

std::vector<int64_t> ReadVector(const NDArray& part, const char* name) {
  PLAIT_CHECK(part.shape().rank() == 1 && part.dtype() == DType::kInt64, name,
              " must be a vector of int64, got shape ", part.shape(), " of ", part.dtype());
  std::vector<int64_t> values;
  part.Read(
      [&](const Tensor& x) { values.assign(x.data<int64_t>(), x.data<int64_t>() + x.size()); });
  return values;
}

/// `what()` names the indices in an error.
template <typename What>
void CheckAscending(Span<const int64_t> indices, int64_t extent, What what) {
  for (size_t i = 0; i < indices.size(); ++i) {
    PLAIT_CHECK(indices[i] >= 0 && indices[i] < extent, what(), " must be at least 0 and below ",
                extent, ", got ", indices[i]);
    PLAIT_CHECK(i == 0 || indices[i] > indices[i - 1], what(), " must ascend, but ", indices[i],
                " follows ", indices[i - 1]);
  }
}

void CheckRowSparse(const SparseArray& x) {
  PLAIT_CHECK(x.shape.rank() > 0, "a row-sparse array must have at least one axis");
  const std::vector<int64_t> rows = ReadVector(x.indices, "indices");
  const Shape stored = op::WithExtent(x.shape, 0, x.indices.shape()[0]);
  PLAIT_CHECK(x.data.shape() == stored, "for ", rows.size(), " row(s) of shape ", x.shape,
              ", data must have shape ", stored, ", got ", x.data.shape());
  CheckAscending(rows, x.shape[0], [] { return "the indices of a row-sparse array"; });
}

void CheckCsr(const SparseArray& x) {
  PLAIT_CHECK(x.shape.rank() == 2, "a CSR array must have two axes, got shape ", x.shape);
  const std::vector<int64_t> columns = ReadVector(x.indices, "indices");
  const std::vector<int64_t> starts = ReadVector(x.indptr, "indptr");
  const int64_t count = x.indices.shape()[0];
  PLAIT_CHECK(x.data.shape() == x.indices.shape(), "data and indices must have one shape, got ",
              x.data.shape(), " and ", x.indices.shape());
  PLAIT_CHECK(x.indptr.shape()[0] - 1 == x.shape[0], "indptr must have one item more than the ",
              x.shape[0], " row(s), got ", starts.size());
  PLAIT_CHECK(starts.front() == 0 && starts.back() == count, "indptr must go from 0 to the ", count,
              " entries, but goes from ", starts.front(), " to ", starts.back());
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const int64_t first = starts[row];
    const int64_t last = starts[row + 1];
    PLAIT_CHECK(first <= last && last <= count, "indptr must never fall or pass the ", count,
                " entries, but row ", row, " goes from ", first, " to ", last);
    CheckAscending({columns.data() + first, static_cast<size_t>(last - first)}, x.shape[1],
                   [row] { return StrCat("the columns of row ", row); });
  }
}

}  // namespace

void CheckFormat(const SparseArray& array) {
  CountBytes(array.shape, array.data.dtype());  // Fails on an impossible shape.
  array.storage == Storage::kCsr ? CheckCsr(array) : CheckRowSparse(array);
}

NDArray ToDense(const SparseArray& array) {
  const auto& [storage, shape, data, indices, indptr] = array;
  if (storage == Storage::kCsr) {
    const NDArray matrix = NDArray::Placeholder(shape, data.dtype(), data.device());
    return Invoke(Operation::Make(Op::Get("_csr_to_dense"), {}),
                  {matrix, data, indices, indptr})[0];
  }
  const NDArray dense = Full(shape, data.dtype(), data.device(), 0);
  return Invoke(Operation::Make(Op::Get("_put"), {}), {dense, indices, data}, {dense})[0];
}

}  // namespace plait
