#include "operator/cpu/thread_scratch.h"

#include <memory>
#include <new>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"

namespace plait::op {
namespace {

struct alignas(64) Line {
  char bytes[64];
};

struct Buffer {
  std::unique_ptr<Line[]> lines;
  int64_t count = 0;
};

// More than this is no tile, and is not worth keeping for the life of the thread.
constexpr int64_t kMostLinesKept = (int64_t{4} << 20) / sizeof(Line);

// One buffer for each level of nesting.
thread_local std::vector<Buffer> buffers;
thread_local size_t depth = 0;

}  // namespace

void* PushThreadScratch(int64_t bytes) {
  if (depth == buffers.size()) buffers.emplace_back();
  Buffer& buffer = buffers[depth];
  const int64_t count = CeilDiv(bytes, sizeof(Line));
  if (buffer.count < count) {
    std::unique_ptr<Line[]> lines(new (std::nothrow) Line[count]);
    PLAIT_CHECK(lines, "out of memory: cannot allocate ", bytes, " bytes of scratch");
    buffer = {std::move(lines), count};
  }
  ++depth;
  return buffer.lines.get();
}

void PopThreadScratch() {
  Buffer& buffer = buffers[--depth];
  if (buffer.count > kMostLinesKept) buffer = {};
}

}  // namespace plait::op
