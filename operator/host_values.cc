#include "operator/host_values.h"

#include <cmath>
#include <cstring>

#include "base/stream.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

template <typename T>
std::vector<T> Read(const KernelCall& k, const Tensor& x, DType dtype) {
  std::vector<T> values(x.size());
  if (values.empty()) return values;
  const Tensor converted = Converted(k, x, dtype);
  k.memory->Fetch(values.data(), converted.address, converted.nbytes());
  return values;
}

bool HoldsExactly(DType dtype, int64_t value) {
  bool holds = false;
  Dispatch<kAllTypes>(
      dtype, [&](auto tag) { holds = Convert<int64_t>(Convert<PLAIT_TYPE(tag)>(value)) == value; });
  return holds;
}

}  // namespace

std::vector<int64_t> ReadIntegers(const KernelCall& k, const Tensor& x, const char* what) {
  if (!Contains(kFloats, x.dtype)) return Read<int64_t>(k, x, DType::kInt64);
  const std::vector<double> reals = Read<double>(k, x, DType::kFloat64);
  for (size_t i = 0; i < reals.size(); ++i) {
    PLAIT_CHECK(std::abs(reals[i]) < 0x1p63 && reals[i] == std::floor(reals[i]), what,
                " must hold whole numbers, but item ", i, " is ", reals[i]);
  }
  return {reals.begin(), reals.end()};
}

// Memory that is not pinned has been read by the time that a stream's copy returns.
void SendBytes(const KernelCall& k, const void* from, int64_t bytes, void* to) {
  if (bytes == 0) return;
  if (k.stream != nullptr) return k.stream->Copy(to, from, bytes);
  std::memcpy(to, from, bytes);
}

void WriteIntegers(const KernelCall& k, const std::vector<int64_t>& values, const Tensor& to) {
  for (const int64_t value : values) {
    PLAIT_CHECK(HoldsExactly(to.dtype, value), to.dtype, " cannot hold ", value,
                " exactly; use int32 or int64");
  }
  Store(k, {const_cast<int64_t*>(OnDevice(k, values)), to.shape, DType::kInt64}, to);
}

}  // namespace plait::op
