#include "operator/recurrent/products.h"

#include <algorithm>

#include "base/parallel.h"
#include "base/small_vector.h"
#include "base/thread_pool.h"
#include "operator/cpu/prefetcher.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/transpose.h"
#include "operator/primitives.h"

namespace plait::op::rnn {
namespace {

// The rows that pass over a packed weight together, and stay in the second-level cache meanwhile.
constexpr int64_t kTileRows = 48;
// Multiply-adds that are worth handing to another thread.
constexpr int64_t kLeastWork = 1 << 19;
// Fetching a weight from the last cache costs about as much as multiplying it with this many rows.
constexpr int64_t kRowsPerFetch = 4;

std::vector<int64_t> Multiples(int64_t count, int64_t step) {
  std::vector<int64_t> multiples(count);
  for (int64_t i = 0; i < count; ++i) multiples[i] = i * step;
  return multiples;
}

}  // namespace

template <typename T>
WeightProduct<T>::WeightProduct(const KernelCall& k, Weight<const T> weight, Way way, bool packs)
    : weight_(weight.data),
      is_transposed_(way == kToOutputs),
      panels_{nullptr, is_transposed_ ? weight.inputs : weight.outputs,
              is_transposed_ ? weight.outputs : weight.inputs} {
  if (!packs || weight.size() == 0) return;
  panels_.data = k.Scratch<T>(Panels<T>::Size(panels_.depth, panels_.columns));
  row_offsets_ = Multiples(kTileRows, panels_.depth);
  depth_offsets_ = Multiples(panels_.depth, 1);
  const Rows<const T> stored{weight.data, weight.inputs};
  const int64_t grain = RoundUp(GrainFor(panels_.depth), 2 * kPanelMultiple);
  ParallelFor(panels_.columns, grain, [&](int64_t first, int64_t last) {
    const Panels<T> part = panels_.Columns(first, last - first);
    is_transposed_ ? part.PackTransposed(stored.From(first, 0)) : part.Pack(stored.From(0, first));
  });
}

template <typename T>
void WeightProduct<T>::ApplyToTile(const Panels<T>& panels, const T* from, int64_t rows, T* to,
                                   Req req, Prefetcher* upcoming) const {
  const Rows<T> sums{to, panels_.columns};
  Multiply({from, Span<const int64_t>(row_offsets_.data(), rows), depth_offsets_}, panels, sums,
           req == Req::kAdd ? Epilogue<T>::Adding(sums) : Epilogue<T>{}, upcoming);
}

template <typename T>
void WeightProduct<T>::ApplyToAll(const KernelCall& k, const T* from, int64_t rows, T* to,
                                  Req req) const {
  if (panels_.data == nullptr || rows < 8 * kTileRows) return Apply({k}, from, rows, to, req);
  const int64_t depth = panels_.depth;
  const int64_t columns = panels_.columns;
  ParallelFor(rows, kTileRows, [&](int64_t first, int64_t last) {
    // A thread mostly goes on to the next tile, which is in main memory.
    const int64_t next = std::min(kTileRows, rows - last);
    Prefetcher upcoming;
    upcoming.Add(to + last * columns, next * columns);
    upcoming.Add(from + last * depth, next * depth);
    upcoming.Pace(kTileRows * depth * columns);
    ApplyToTile(panels_, from + first * depth, last - first, to + first * columns, req, &upcoming);
  });
}

template <typename T>
void WeightProduct<T>::Apply(const Crew& crew, const T* from, int64_t rows, T* to, Req req) const {
  if (rows == 0) return;
  const int64_t depth = panels_.depth;
  const int64_t columns = panels_.columns;
  if (panels_.data == nullptr) {
    return MatMul(crew.k, {1, rows, columns, depth}, {Matrix(from, rows, depth)},
                  {Matrix(weight_, depth, columns), is_transposed_}, {Matrix(to, rows, columns)},
                  req);
  }
  const int64_t height = EvenPart(rows, kTileRows, 6);
  const auto multiply = [&](int64_t first, int64_t last) {
    for (int64_t row = 0; row < rows; row += height) {
      ApplyToTile(panels_.Columns(first, last - first), from + row * depth,
                  std::min(height, rows - row), to + row * columns + first, req);
    }
  };
  if (crew.is_alone) return multiply(0, columns);
  const int64_t least = CeilDiv(kLeastWork, depth * (rows + kRowsPerFetch));
  ParallelFor(columns, EvenPart(columns, least), multiply);
}

namespace {

/// Sums outer products with the micro-kernel. The inputs are packed once, a stretch of rows at a
/// time. Each task owns some outputs, and transposes their gradients once for all the weights.
template <typename T>
void PackedGradients(const KernelCall& k, const T* d_outputs, int64_t rows,
                     Span<const WeightUse<T>> uses) {
  constexpr int64_t kBand = 16;
  const int64_t outputs = uses[0].gradient.outputs;
  const int64_t stretch = EvenPart(rows, 256, 1);
  SmallVector<int64_t, 3> starts{0};
  for (const WeightUse<T>& use : uses) {
    starts.push_back(starts.back() + Panels<T>::Size(stretch, use.gradient.inputs));
  }
  T* const packed = k.Scratch<T>(CeilDiv(rows, stretch) * starts.back());
  const auto panels = [&](int64_t row, size_t use) {
    return Panels<T>{packed + row / stretch * starts.back() + starts[use],
                     std::min(stretch, rows - row), uses[use].gradient.inputs};
  };
  const auto count = static_cast<int64_t>(uses.size());
  ParallelFor(CeilDiv(rows, stretch) * count, [&](int64_t i) {
    const int64_t row = i / count * stretch;
    const WeightUse<T>& use = uses[i % count];
    panels(row, i % count).Pack(Rows<const T>{use.inputs, use.gradient.inputs}.From(row, 0));
  });

  // Each task reads all that is packed, so they are few. The bits do not depend on their number.
  const int64_t tasks = 4 * int64_t{ThreadPool::Shared().size()};
  const int64_t height = std::clamp<int64_t>(RoundUp(outputs / tasks, kBand), 32, 128);
  const int64_t pitch = RoundUp(stretch, 16) | 16;
  const std::vector<int64_t> row_offsets = Multiples(height, pitch);
  const std::vector<int64_t> depth_offsets = Multiples(stretch, 1);
  ParallelFor(outputs, height, [&](int64_t first, int64_t last) {
    const ThreadScratch<T> transposed(height * pitch);
    for (int64_t row = 0; row < rows; row += stretch) {
      const int64_t depth = std::min(stretch, rows - row);
      const Rows<const T> own = Rows<const T>{d_outputs, outputs}.From(row, first);
      // Rows that lie a power of two apart do not stay in the cache, so each is read at one go.
      for (int64_t i = 0; i < depth; i += kBand) {
        Transpose<T>(own.From(i, 0), std::min(kBand, depth - i), last - first,
                     {transposed.data() + i, pitch});
      }
      Prefetcher upcoming;
      const int64_t next = std::min(stretch, rows - row - depth);
      if (next > 0) upcoming.Add(own.From(depth, 0), next, last - first);
      upcoming.Pace((last - first) * starts.back());
      const Indexed<T> a{transposed.data(), Span<const int64_t>(row_offsets.data(), last - first),
                         Span<const int64_t>(depth_offsets.data(), depth)};
      for (size_t use = 0; use < uses.size(); ++use) {
        const Weight<T>& gradient = uses[use].gradient;
        const Rows<T> sums = Rows<T>{gradient.data, gradient.inputs}.From(first, 0);
        Multiply(a, panels(row, use), sums, row > 0 ? Epilogue<T>::Adding(sums) : Epilogue<T>{},
                 &upcoming);
      }
    }
  });
}

}  // namespace

template <typename T>
void WeightGradients(const KernelCall& k, const T* d_outputs, int64_t rows,
                     Span<const WeightUse<T>> uses) {
  SmallVector<WeightUse<T>, 2> wanted;
  for (const WeightUse<T>& use : uses) {
    if (use.gradient.data != nullptr && use.gradient.size() > 0) wanted.push_back(use);
  }
  if (wanted.empty()) return;
  if (k.stream == nullptr && rows > kTileRows)
    return PackedGradients<T>(k, d_outputs, rows, wanted);
  for (const auto& [inputs, gradient] : wanted) {
    MatMul(k, {1, gradient.outputs, gradient.inputs, rows},
           {Matrix(d_outputs, rows, gradient.outputs), /*transposed=*/true},
           {Matrix(inputs, rows, gradient.inputs)},
           {Matrix(gradient.data, gradient.outputs, gradient.inputs)});
  }
}

template class WeightProduct<float>;
template class WeightProduct<double>;
template void WeightGradients(const KernelCall&, const float*, int64_t,
                              Span<const WeightUse<float>>);
template void WeightGradients(const KernelCall&, const double*, int64_t,
                              Span<const WeightUse<double>>);

}  // namespace plait::op::rnn
