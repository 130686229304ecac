// The primitives that fold an axis. There are no atomics, and the shape alone decides which thread
// takes which value, so every run gives the same bits.

#include "operator/reduce.h"

#include <algorithm>

#include "operator/cuda/walk.cuh"
#include "operator/scalar_math.h"

namespace plait::cuda {
namespace {

using op::AxisSplit;
using op::Reduction;

// A thread has this many reads under way at once.
constexpr int kBatch = 8;

// The least power of two that reaches `n`, or else `most`.
int PowerOfTwoFor(int64_t n, int most) {
  int power = 1;
  while (power < n && power < most) power *= 2;
  return power;
}

// How threads share the work. Each result has a team of `members` in one block. Neighbouring
// threads read neighbouring elements: they are one team's members if the folded axis is the
// innermost, and else the same member of neighbouring teams.
struct Teams {
  Teams(AxisSplit split, int64_t fan_in)
      : split(split),
        fan_in(fan_in),
        inner(split.inner),
        parts(CeilDiv(split.length, fan_in)),
        results(split.outer * parts.value() * split.inner),
        members(PowerOfTwoFor(CeilDiv(std::min(split.length, fan_in), kBatch),
                              kBlockSize / PowerOfTwoFor(split.inner, kWarpSize))) {}

  AxisSplit split;
  int64_t fan_in;
  Divisor inner;
  Divisor parts;
  int64_t results;
  int members;
};

template <Reduction kHow, typename T>
__device__ T Combine(T a, T b) {
  if constexpr (kHow == Reduction::kMax) return op::Max(a, b);
  if constexpr (kHow == Reduction::kMin) return op::Min(a, b);
  return kHow == Reduction::kProduct ? a * b : a + b;
}

// What one member contributes to a result. `read(offset, row, line)` gives the value at an offset,
// which lies at position `row` of line number `line` along the folded axis.
template <Reduction kHow, typename T, typename Read>
__device__ T FoldShare(const Read& read, const Teams& teams, int64_t result, int member) {
  const AxisSplit& split = teams.split;
  const Divisor::Result column = teams.inner.Divide(result);
  const Divisor::Result part = teams.parts.Divide(column.quotient);
  const int64_t line = part.quotient * split.inner + column.remainder;
  const int64_t top = part.quotient * split.length * split.inner + column.remainder;
  const int64_t end = op::Min((part.remainder + 1) * teams.fan_in, split.length);

  T total = op::Identity<kHow, T>();
  PLAIT_KEEP_LOOP for (int64_t row = part.remainder * teams.fan_in + member; row < end;) {
    T values[kBatch];
    PLAIT_UNROLL_LOOP for (int i = 0; i < kBatch; ++i, row += teams.members) {
      values[i] = row < end ? read(top + row * split.inner, row, line) : op::Identity<kHow, T>();
    }
    PLAIT_UNROLL_LOOP for (int i = 1; i < kBatch; ++i) values[0] =
        Combine<kHow>(values[0], values[i]);
    total = Combine<kHow>(total, values[0]);
  }
  return total;
}

template <Reduction kHow, typename T, typename Read>
__global__ void __launch_bounds__(kBlockSize) FoldKernel(const Read read, T* y, const Teams teams) {
  __shared__ T shares[kBlockSize];
  const int thread = threadIdx.x;
  const int per_block = kBlockSize / teams.members;
  const bool innermost = teams.split.inner == 1;
  const int team = innermost ? thread / teams.members : thread % per_block;
  const int member = innermost ? thread % teams.members : thread / per_block;
  const int member_stride = innermost ? 1 : per_block;

  for (int64_t first = int64_t{blockIdx.x} * per_block; first < teams.results;
       first += int64_t{gridDim.x} * per_block) {
    const int64_t result = first + team;
    const bool works = result < teams.results;
    if (works) shares[thread] = FoldShare<kHow, T>(read, teams, result, member);
    for (int half = teams.members / 2; half > 0; half /= 2) {
      __syncthreads();
      if (works && member < half) {
        shares[thread] = Combine<kHow>(shares[thread], shares[thread + half * member_stride]);
      }
    }
    if (works && member == 0) y[result] = shares[thread];
    __syncthreads();
  }
}

template <Reduction kHow, typename T, typename Read>
void Fold(Stream& stream, Read read, AxisSplit split, int64_t fan_in, T* y) {
  const Teams teams(split, fan_in);
  const unsigned blocks = BlocksFor(CeilDiv(teams.results, kBlockSize / teams.members));
  Launch(stream, FoldKernel<kHow, T, Read>, blocks, kBlockSize, read, y, teams);
}

// What each element contributes.
template <Reduction kHow, typename T>
struct Terms {
  using Total = op::Total<kHow, T>;

  __device__ Total operator()(int64_t offset, int64_t, int64_t) const {
    const auto value = Convert<Total>(x[offset]);
    if (kHow == Reduction::kSumOfSquares) return value * value;
    if (kHow == Reduction::kSumOfMagnitudes) return op::Abs(value);
    return kHow == op::Combining(kHow) || value == value ? value : op::Identity<kHow, Total>();
  }

  const T* x;
};

void FoldGpu(const KernelCall& k, Reduction how, const void* x, DType dtype, AxisSplit split,
             int64_t fan_in, void* y) {
  Dispatch<kNumbers>(dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    op::DispatchReduction<T>(how, [&](auto constant) {
      constexpr Reduction kHow = decltype(constant)::value;
      Fold<op::Combining(kHow)>(*k.stream, Terms<kHow, T>{static_cast<const T*>(x)}, split, fan_in,
                                static_cast<op::Total<kHow, T>*>(y));
    });
  });
}
PLAIT_GPU_PRIMITIVE(fold, FoldGpu);

// An element's position if it is the wanted one, so that the least is the first match.
template <typename T>
struct Matches {
  __device__ int64_t operator()(int64_t offset, int64_t row, int64_t line) const {
    const auto value = Convert<Widened<T>>(x[offset]);
    return value == Convert<Widened<T>>(wanted[line]) || value != value ? row : INT64_MAX;
  }

  const T* x;
  const T* wanted;
};

void LocateGpu(const KernelCall& k, const Tensor& x, AxisSplit split, const Tensor& wanted,
               const Tensor& found) {
  const int64_t fan_in = op::FanIn(k, split);
  const int64_t parts = CeilDiv(split.length, fan_in);
  const Tensor least{found.address, {split.outer, 1, split.inner}, DType::kInt64};
  const Tensor firsts =
      parts == 1 ? least : k.Scratch({split.outer, parts, split.inner}, DType::kInt64);
  Dispatch<kNumbers>(x.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    const Matches<T> matches{x.data<T>(), wanted.data<T>()};
    Fold<Reduction::kMin>(*k.stream, matches, split, fan_in, firsts.data<int64_t>());
  });
  op::Reduce(k, Reduction::kMin, firsts, least);
}
PLAIT_GPU_PRIMITIVE(locate, LocateGpu);

}  // namespace
}  // namespace plait::cuda
