#include "operator/linalg/product.h"

namespace plait::op {
namespace {

template <typename Params>
struct ProductParams : dmlc::Parameter<Params> {
  bool transpose_a;
  bool transpose_b;
  int forward_stype;
  PLAIT_PARAMS(Params) {
    DMLC_DECLARE_FIELD(transpose_a).set_default(false).describe("Transposes lhs first.");
    DMLC_DECLARE_FIELD(transpose_b).set_default(false).describe("Transposes rhs first.");
    DMLC_DECLARE_FIELD(forward_stype)
        .add_enum("None", 0)
        .add_enum("default", 1)
        .add_enum("csr", 2)
        .add_enum("row_sparse", 3)
        .set_default(0)
        .describe("The result's storage type, if dot has a sparse input.");
  }
};

void CheckDepths(int64_t lhs, int64_t rhs) {
  PLAIT_CHECK(lhs == rhs || lhs == Shape::kUnknown || rhs == Shape::kUnknown,
              "the inner dimensions must match, got ", lhs, " and ", rhs,
              ". If an input is stored the other way round, pass transpose_a or transpose_b");
}

/// An operand of `dot`: the axis at one end is summed over, and the others stay.
struct DotOperand {
  DotOperand(const Shape& shape, bool sums_first) {
    PLAIT_CHECK(shape.rank() > 0, "both inputs must have at least one axis");
    depth = shape[sums_first ? 0 : shape.rank() - 1];
    kept = sums_first ? Ints(shape.begin() + 1, shape.end()) : Ints(shape.begin(), shape.end() - 1);
  }

  int64_t depth;
  Ints kept;
};

struct DotParams : ProductParams<DotParams> {
  Product AsProduct(const Shape& lhs, const Shape& rhs) const {
    const DotOperand a(lhs, transpose_a);
    const DotOperand b(rhs, !transpose_b);
    return {{1, Shape(a.kept).size(), Shape(b.kept).size(), a.depth}, transpose_a, transpose_b};
  }

  Shape ResultShape(const Shape& lhs, const Shape& rhs) const {
    DotOperand a(lhs, transpose_a);
    const DotOperand b(rhs, !transpose_b);
    CheckDepths(a.depth, b.depth);
    a.kept.append(b.kept.begin(), b.kept.end());
    return a.kept.empty() ? Shape{1} : Shape(a.kept);
  }

  /// A weight need state only its width.
  Shape RhsShape(const Shape& lhs, Shape rhs) const {
    rhs[transpose_b ? rhs.rank() - 1 : 0] = DotOperand(lhs, transpose_a).depth;
    return rhs;
  }
};

struct BatchDotParams : ProductParams<BatchDotParams> {
  Product AsProduct(const Shape& lhs, const Shape& rhs) const {
    const int row_axis = lhs.rank() - 2;
    const auto extent = [&](const Shape& x, bool last) { return x[row_axis + (last ? 1 : 0)]; };
    CheckDepths(extent(lhs, !transpose_a), extent(rhs, transpose_b));
    return {{lhs.Product(0, row_axis), extent(lhs, transpose_a), extent(rhs, !transpose_b),
             extent(lhs, !transpose_a)},
            transpose_a,
            transpose_b};
  }

  Shape ResultShape(const Shape& lhs, const Shape& rhs) const {
    PLAIT_CHECK(lhs.rank() >= 3 && lhs.rank() == rhs.rank(),
                "the inputs must have the same number of axes, at least 3, got ", lhs.rank(),
                " and ", rhs.rank());
    const Shape lhs_batch(Ints(lhs.begin(), lhs.end() - 2));
    const Shape rhs_batch(Ints(rhs.begin(), rhs.end() - 2));
    Shape result = lhs_batch;
    PLAIT_CHECK(Merge(result, rhs_batch), "the batch axes must match, got ", lhs_batch, " and ",
                rhs_batch);
    const MatMulShape shape = AsProduct(lhs, rhs).shape;
    result.push_back(shape.rows);
    result.push_back(shape.columns);
    return result;
  }
};

template <typename Params>
bool RegisterProduct(const Bilinear& names, const char* doc) {
  const auto kernel = [](const Params& p, const KernelCall& k) {
    p.AsProduct(k.in[0].shape, k.in[1].shape).Forward(k, k.in[0], k.in[1], k.out[0], k.req[0]);
  };
  OpBuilder<Params>(names.forward)
      .Doc(doc)
      .Input("lhs", "The left operand.")
      .Input("rhs", "The right operand.")
      .DTypes(kFloats)
      .InferShape([](const Params& p, Shapes& s) {
        if (!s.in(0).has_rank() || !s.in(1).has_rank()) return;
        s.SetOut(0, p.ResultShape(s.in(0), s.in(1)));
        if constexpr (std::is_same_v<Params, DotParams>) s.SetIn(1, p.RhsShape(s.in(0), s.in(1)));
      })
      .Gradient([names](const Params&, Backward& b) { return names.Gradient(b, b.attrs()); })
      .Portable(kernel, kAccumulates | kTakesHalvesOnGpu);
  return RegisterProductGrads<Params>(names);
}

const bool registered_dot = RegisterProduct<DotParams>(
    {"dot", "_dot_lhs_grad", "_dot_rhs_grad"},
    "Sums products over the last axis of lhs and the first of rhs: for matrices, their product. "
    "Transposing an operand sums over the axis at its other end. Two vectors give shape (1,).");

const bool registered_batch_dot = RegisterProduct<BatchDotParams>(
    {"batch_dot", "_batch_dot_lhs_grad", "_batch_dot_rhs_grad"},
    "Multiplies the matrices in the last two axes, pair by pair. The other axes must match.");

}  // namespace
}  // namespace plait::op
