#include "ndarray/transfer.h"

#include <cstring>

#include <algorithm>

#include "base/parallel.h"
#include "base/small_vector.h"
#include "engine/stream_task.h"

namespace plait {
namespace {

// However large a batch is, the kernels that use it, and the next batches, may be pushed behind it.
constexpr int64_t kMostBytesCounted = int64_t{16} << 20;
// Threads share a larger copy, and so each has its part in cache for the first kernel.
constexpr int64_t kUploadGrain = 256 << 10;

}  // namespace

void Transfer(const NDArray& from, const NDArray& to) {
  RequireAvailable(from.device());
  // Between two GPUs, the copy is the receiver's.
  const bool comes_in = !to.device().is_host();
  TaskOptions options;
  options.device = comes_in ? to.device() : from.device();
  options.bytes = std::min(to.nbytes(), kMostBytesCounted);
  options.cheap = true;
  options.name = !comes_in ? "copy to host" : from.device().is_host() ? "copy to GPU" : "peer copy";

  SmallVector<Var, 2> reads{from.var()};
  if (!to.is_whole()) reads.push_back(to.var());
  const auto issue = [from, to, bytes = to.nbytes()](Timeline& timeline) {
    from.UseOn(timeline);
    to.UseOn(timeline);
    if (bytes > 0) timeline.stream().Copy(to.tensor().address, from.tensor().address, bytes);
  };
  PushToStream(Engine::Default(), comes_in ? StreamWork::kCopyIn : StreamWork::kCopyOut, issue,
               reads, {to.var()}, options);
}

void Upload(const void* elements, const NDArray& to) {
  const bool is_staged = !to.device().is_host();
  const NDArray on_host = is_staged ? NDArray::Empty(to.shape(), to.dtype(), kStaging) : to;
  const auto copy = [&] {
    ParallelFor(on_host.nbytes(), kUploadGrain, [&](int64_t first, int64_t last) {
      std::memcpy(static_cast<std::byte*>(on_host.tensor().address) + first,
                  static_cast<const std::byte*>(elements) + first, last - first);
    });
  };
  const Var var = on_host.var();
  if (on_host.nbytes() > 0)
    Engine::Default().Run(copy, Vars(&var, on_host.is_whole() ? 0 : 1), {var});
  if (is_staged) Transfer(on_host, to);
}

}  // namespace plait
