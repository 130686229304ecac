// Selection by a mask: the size of the result depends on the mask's values.

#include <cstring>

#include "operator/axes.h"
#include "operator/cpu/elements.h"
#include "operator/registry.h"
#include "operator/tensor/boolean_mask_fields.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

struct MaskParams : MaskFields, dmlc::Parameter<MaskParams> {
  PLAIT_PARAMS(MaskParams) {
    DMLC_DECLARE_FIELD(axis).set_default(0).describe("The axis to select from.");
  }
};

// The positions along one axis of `whole` that a mask keeps.
class Selection {
 public:
  Selection(const KernelCall& k, const Tensor& mask, const Tensor& whole, int64_t axis)
      : split_(SplitAt(whole.shape, axis)),
        row_bytes_(split_.inner * SizeOf(whole.dtype)),
        kept_(k.Scratch<int64_t>(mask.size())) {
    bool* keeps = k.Scratch<bool>(mask.size());
    Store(mask, {keeps, mask.shape, DType::kBool});
    for (int64_t i = 0; i < split_.length; ++i) {
      kept_[count_] = i;
      count_ += keeps[i] ? 1 : 0;
    }
    shape_ = WithExtent(whole.shape, NormalizeAxis(axis, whole.shape.rank()), count_);
  }

  const Shape& shape() const { return shape_; }

  // Calls `move(offset in the whole, offset in the selection, bytes)` for each kept row.
  template <typename Move>
  void ForEachRow(Move move) const {
    if (row_bytes_ == 0) return;
    ParallelFor(split_.outer * count_, GrainFor(split_.inner), [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) {
        const int64_t source = row / count_ * split_.length + kept_[row % count_];
        move(source * row_bytes_, row * row_bytes_, row_bytes_);
      }
    });
  }

 private:
  AxisSplit split_;
  int64_t row_bytes_;
  int64_t* kept_;
  int64_t count_ = 0;
  Shape shape_;
};

// The mask, input 1, has a value for each position of `whole` along the axis.
void InferMask(const MaskParams& p, Shapes& s, const Shape& whole) {
  if (whole.has_rank()) s.SetIn(1, {whole[NormalizeAxis(p.axis, whole.rank())]});
}

void BooleanMaskCpu(const MaskParams& p, const KernelCall& k) {
  const Selection selection(k, k.in[1], k.in[0], p.axis);
  auto* y = static_cast<std::byte*>(k.memory->AllocateOutput(0, selection.shape()));
  selection.ForEachRow([&](int64_t whole, int64_t selected, int64_t bytes) {
    std::memcpy(y + selected, k.in[0].bytes() + whole, bytes);
  });
}

PLAIT_OP(_contrib_boolean_mask, MaskParams)
    .Doc("Keeps the positions along an axis at which a mask is not zero.")
    .Input("data", "An array of at least one axis.")
    .Input("index", "The mask: a vector of any dtype, as long as the axis.")
    .InferShape([](const MaskParams& p, Shapes& s) {
      const Shape& whole = s.in(0);
      InferMask(p, s, whole);
      if (!whole.has_rank()) return;
      s.SetOut(0, WithExtent(whole, NormalizeAxis(p.axis, whole.rank()), Shape::kUnknown));
    })
    .InferType(TypeOfFirstInput<MaskParams>)
    .DynamicShape()
    .Gradient([](const MaskParams&, Backward& b) -> Exprs {
      return {Call("_boolean_mask_grad", {b.dy(), b.x(1), b.x(0)}, b.attrs())};
    })
    .Cpu(BooleanMaskCpu, kTakesHalves);

void BooleanMaskGradCpu(const MaskParams& p, const KernelCall& k) {
  const Selection selection(k, k.in[1], k.out[0], p.axis);
  PLAIT_CHECK(k.in[0].shape == selection.shape(), "the mask selects the shape ", selection.shape(),
              ", but the gradient has ", k.in[0].shape);
  Fill(k.out[0], 0);
  selection.ForEachRow([&](int64_t whole, int64_t selected, int64_t bytes) {
    std::memcpy(k.out[0].bytes() + whole, k.in[0].bytes() + selected, bytes);
  });
}

PLAIT_OP(_boolean_mask_grad, MaskParams)
    .Doc("Puts what a mask selected back in its place, among zeros.")
    .Input("data", "The selection.")
    .Input("index", "The mask.")
    .Input("like", "Gives the shape of the whole.", Port::kShapeOnly)
    .InferShape([](const MaskParams& p, Shapes& s) {
      InferMask(p, s, s.in(2));
      s.SetOut(0, s.in(2));
    })
    .InferType(TypeOfFirstInput<MaskParams>)
    .Gradient([](const MaskParams&, Backward& b) -> Exprs {
      return {Call("_contrib_boolean_mask", {b.dy(), b.x(1)}, b.attrs())};
    })
    .Cpu(BooleanMaskGradCpu, kTakesHalves);

}  // namespace
}  // namespace plait::op
