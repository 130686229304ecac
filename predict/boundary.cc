#include "predict/boundary.h"

#include <cstring>
#include <istream>
#include <new>
#include <streambuf>

#include "base/per_thread.h"
#include "ndarray/invoke.h"
#include "predict/c_predict_api.h"

namespace plait::predict {
namespace {

thread_local const char* last_error = "";

struct Message {
  ~Message() { last_error = ""; }
  std::string text;
};

void SetLastError(const char* function, const char* cause) noexcept {
  try {
    last_error = (PerThread<Message>().text = std::string(function) + ": " + cause).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
}

/// Reads the caller's bytes where they lie.
class BorrowedBytes final : public std::streambuf {
 public:
  BorrowedBytes(const void* bytes, int size) {
    char* first = static_cast<char*>(const_cast<void*>(bytes));
    setg(first, first, first + size);
  }

 private:
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override {
    const char* origin = from == std::ios::beg ? eback() : from == std::ios::end ? egptr() : gptr();
    return seekpos(origin - eback() + offset, mode);
  }
  pos_type seekpos(pos_type position, std::ios::openmode) override {
    if (position < 0 || position > egptr() - eback()) return -1;
    setg(eback(), eback() + position, egptr());
    return position;
  }
};

}  // namespace

int Guard(const char* function, FunctionRef<void()> body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    SetLastError(function, error.what());
  } catch (...) {
    SetLastError(function, "an exception of an unknown type was thrown");
  }
  return -1;
}

std::vector<uint32_t> ExtentsOf(const Shape& shape) {
  for (const int64_t extent : shape) {
    PLAIT_CHECK(extent <= INT32_MAX, "the shape ", shape, " does not fit the API's 32-bit extents");
  }
  return {shape.begin(), shape.end()};
}

ArrayList ArraysFrom(const void* bytes, int size, const std::string& source) {
  PLAIT_CHECK(size >= 0, "the size of ", source, " is ", size,
              "; the API takes files of less than 2 GiB");
  PLAIT_CHECK(bytes != nullptr || size == 0, "the pointer to ", source, " is null");
  BorrowedBytes buffer(bytes, size);
  std::istream stream(&buffer);
  ArrayList list = LoadArrays(stream, source);
  for (const auto& [place, array] : std::exchange(list.sparse, {}))
    list.arrays[place] = ToDense(array);
  return list;
}

void CopyOut(const NDArray& array, void* to, uint64_t count) {
  const Shape& shape = array.shape();
  PLAIT_CHECK(count == static_cast<uint64_t>(shape.size()), "the array has shape ", shape,
              ", which is ", shape.size(), " elements, got room for ", count);
  if (count > 0) NotNull(to, "data");
  array.Read([&](const Tensor& x) {
    if (count > 0) std::memcpy(to, x.address, x.nbytes());
  });
}

Snapshot::Snapshot(const NDArray& original)
    : array(CopyTo(original, original.dtype(), Device())), extents(ExtentsOf(array.shape())) {}

}  // namespace plait::predict

const char* MXGetLastError() { return plait::predict::last_error; }
