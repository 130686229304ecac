#include "ndarray/row_gradient.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "operator/axes.h"

namespace plait {
namespace {

/// The inputs by which a term depends on the table's length.
struct RowSum {
  int ids;
  /// It gives a shape, with the table's length on `axis`.
  int shape;
  int axis;
};

bool Has(const Operation& operation, const char* attr, const std::string& value) {
  const auto found = operation.attrs().find(attr);
  return found != operation.attrs().end() && found->second == value;
}

std::optional<RowSum> AsRowSum(const Operation& operation) {
  const std::string& name = operation.op().name;
  if (name == "_sum_rows") return RowSum{1, 2, 0};
  if (name == "_csr_dot" && Has(operation, "transpose_a", FormatAttr(true))) return RowSum{2, 0, 1};
  return std::nullopt;
}

/// The distinct rows that the terms name, and the place of each id among them.
NDArrays NumberRows(Span<const GradientTerm> terms, int64_t length) {
  NDArrays ids;
  Ints clipped;
  for (const auto& [operation, inputs] : terms) {
    if (Has(*operation, "mode", "clip")) clipped.push_back(static_cast<int64_t>(ids.size()));
    ids.push_back(inputs[AsRowSum(*operation)->ids]);
  }
  const Attrs attrs = {{"length", FormatAttr(length)}, {"clipped", FormatAttr(clipped)}};
  return Invoke(Operation::Make(Op::Get("_distinct_ids"), attrs, ids.size()), ids);
}

void AddUp(Span<const GradientTerm> terms, const NDArray& sum) {
  Req request = Req::kWrite;
  for (const auto& [operation, inputs] : terms) {
    Launch(operation, inputs, {sum}, {std::exchange(request, Req::kAdd)}, {});
  }
}

}  // namespace

GradientTerm GradientTerm::Of(const NDArray& whole) {
  return {Operation::Make(Op::Get("_copy"), {}), {whole}};
}

bool SumsRows(const Operation& operation) { return AsRowSum(operation).has_value(); }

RowGradient SumTerms(const NDArray& like, Span<const GradientTerm> terms) {
  const Device device = like.device();
  const auto table_of = [&](int64_t length) {
    return NDArray::Empty(op::WithExtent(like.shape(), 0, length), like.dtype(), device);
  };
  if (terms.empty()) return {table_of(0), NDArray::Empty({0}, DType::kInt64, device)};
  const auto sums_rows = [](const GradientTerm& term) { return SumsRows(*term.operation); };
  if (!std::all_of(terms.begin(), terms.end(), sums_rows)) {
    const NDArray whole = table_of(like.shape()[0]);
    AddUp(terms, whole);
    return {whole, {}};
  }

  const NDArrays numbered = NumberRows(terms, like.shape()[0]);
  const int64_t count = numbered[0].shape()[0];
  std::vector<GradientTerm> narrowed(terms.begin(), terms.end());
  int64_t first = 0;
  for (auto& [operation, inputs] : narrowed) {
    const auto [ids, shape, axis] = *AsRowSum(*operation);
    const int64_t last = first + inputs[ids].shape().size();
    inputs[ids] = numbered[1].Rows(first, last).Reshaped(inputs[ids].shape());
    first = last;
    inputs[shape] = NDArray::Placeholder(op::WithExtent(inputs[shape].shape(), axis, count),
                                         like.dtype(), device);
  }
  const NDArray rows = table_of(count);
  AddUp(narrowed, rows);
  return {rows, numbered[0]};
}

}  // namespace plait
