#include "base/parallel.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace plait {

void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  if (count <= grain) return body(0, count);
  ParallelFor(CeilDiv(count, grain),
              [&](int64_t i) { body(i * grain, std::min(count, (i + 1) * grain)); });
}

void ParallelFor(int64_t count, FunctionRef<void(int64_t)> body) {
  if (count > 1 && ThreadPool::Shared().size() > 1)
    return ThreadPool::Shared().ForEach(count, body);
  for (int64_t i = 0; i < count; ++i) body(i);
}

}  // namespace plait
