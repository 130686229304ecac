// The tree of a reduction, on any device. The device only folds one axis at a time.

#include "operator/reduce.h"

#include "operator/cpu/reduce.h"
#include "operator/elementwise/formula.h"
#include "operator/wide_type.h"

namespace plait::op {
namespace {

const Formula& kDivision = Formula::Named("Division");

// The canonical form: reduced axes alternate with kept ones, and no extent is 1 unless there is no
// other to reduce.
struct Plan {
  Plan(const Shape& x, const Shape& y) {
    const int missing = x.rank() - y.rank();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x[axis] == 1) continue;
      const bool reduces = axis < missing || y[axis - missing] == 1;
      if (reduced.empty() || reduced.back() != reduces) {
        shape.push_back(1);
        reduced.push_back(reduces);
      }
      shape[shape.rank() - 1] *= x[axis];
    }
    if (x.size() == y.size()) {
      shape = {1, x.size()};
      reduced = {true, false};
    }
  }

  // Taking this one first leaves the least for later levels.
  int LongestReducedAxis() const {
    int longest = reduced[0] ? 0 : 1;
    for (int axis = longest + 2; axis < shape.rank(); axis += 2) {
      if (shape[axis] > shape[longest]) longest = axis;
    }
    return longest;
  }

  Shape shape;
  AxisSet reduced;
};

DType TotalType(Reduction how, DType dtype) {
  if (how == Reduction::kSumOfSquares) return DType::kFloat64;
  return Contains(kFloats, dtype) ? WideType(dtype) : DType::kInt64;
}

void ReduceNonEmpty(const KernelCall& k, Reduction how, const Tensor& x, const Tensor& totals) {
  Plan plan(x.shape, totals.shape);
  const void* from = x.address;
  DType dtype = x.dtype == DType::kBool ? DType::kUint8 : x.dtype;
  for (; from != totals.address; dtype = totals.dtype, how = Combining(how)) {
    const int axis = plan.LongestReducedAxis();
    const AxisSplit split = SplitAt(plan.shape, axis);
    const int64_t fan_in = FanIn(k, split);
    plan.shape[axis] = CeilDiv(split.length, fan_in);
    const int64_t left = plan.shape.size();
    void* to =
        left == totals.size() ? totals.address : k.memory->Scratch(left * SizeOf(totals.dtype));
    if (k.stream == nullptr) {
      Fold(how, from, dtype, split, fan_in, to);
    } else {
      Loaded(gpu_primitives.fold)(k, how, from, dtype, split, fan_in, to);
    }
    from = to;
  }
}

}  // namespace

// Short enough that the rounding errors within one level stay small. A GPU shares each fold among
// many threads.
int64_t FanIn(const KernelCall& k, AxisSplit split) {
  const int64_t on_cpu = split.inner == 1 ? 4096 : 128;
  return k.stream == nullptr ? on_cpu : 4 * on_cpu;
}

void Reduce(const KernelCall& k, Reduction reduction, const Tensor& x, const Tensor& y, Req req) {
  if (req == Req::kNull || y.size() == 0) return;
  const bool keeps_lone_values = reduction == Combining(reduction) || reduction == Reduction::kMean;
  if (x.size() == y.size() && keeps_lone_values) return Store(k, x, y, req);

  const DType dtype = TotalType(reduction, x.dtype);
  const Tensor totals = req == Req::kWrite && dtype == y.dtype ? y : k.Scratch(y.shape, dtype);
  if (x.size() == 0) {
    Fill(k, totals, Combining(reduction) == Reduction::kProduct ? 1 : 0);
  } else {
    ReduceNonEmpty(k, reduction, x, totals);
  }
  if (reduction == Reduction::kMean) {
    kDivision.Map(k, totals, Scalar::Integer(x.size() / y.size()), totals);
  }
  Store(k, totals, y, req);
}

}  // namespace plait::op
