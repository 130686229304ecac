#include "tests/gpu/emulator/library.h"

#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "tests/gpu/emulator/machine.h"

namespace plait::emulator {
namespace {

auto& calls = *new std::map<std::string, int>;

void Require(cudaError_t status) { PLAIT_CHECK(status == cudaSuccess, cudaGetErrorString(status)); }

/// Calls `body(element, number)` for each element, with its place in row-major order.
template <typename Body>
void ForEachElement(const Array& array, Body body) {
  Dispatch<kNumbers>(array.dtype, [&](auto tag) {
    auto* elements = static_cast<PLAIT_TYPE(tag)*>(const_cast<void*>(array.address));
    Extents lines = array.extents;
    lines.back() = 1;
    Extents index(lines.size());
    int64_t number = 0;
    do {
      auto* line = elements;
      for (size_t axis = 0; axis < index.size(); ++axis) line += index[axis] * array.strides[axis];
      for (int64_t i = 0; i < array.extents.back(); ++i)
        body(line[i * array.strides.back()], number++);
    } while (Advance(index, lines));
  });
}

}  // namespace

int64_t Array::size() const {
  int64_t size = 1;
  for (const int64_t extent : extents) size *= extent;
  return size;
}

int64_t Array::bytes() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) last += (extents[axis] - 1) * strides[axis];
  return (last + 1) * SizeOf(dtype);
}

bool Array::Overlaps(const Array& other) const {
  const auto gap = static_cast<const char*>(other.address) - static_cast<const char*>(address);
  return gap < bytes() && -gap < other.bytes();
}

void Array::Validate(const char* name, int64_t alignment) const {
  PLAIT_CHECK(size() > 0, name, " is empty");
  PLAIT_CHECK(IsDeviceMemory(address, bytes()), name, " is not within the GPU's memory");
  PLAIT_CHECK(reinterpret_cast<uintptr_t>(address) % std::max(alignment, SizeOf(dtype)) == 0, name,
              " is misaligned");
}

Numbers Array::Read(bool as_tf32) const {
  Numbers numbers(size());
  ForEachElement(*this, [&](auto element, int64_t i) {
    numbers[i] = Convert<double>(element);
    if (as_tf32) numbers[i] = BitCast<float>(BitCast<uint32_t>(float(numbers[i])) & ~0x1fffU);
  });
  return numbers;
}

void Array::Write(const Numbers& numbers, double alpha, double beta) const {
  ForEachElement(*this, [&](auto& element, int64_t i) {
    const double kept = beta == 0 ? 0 : beta * Convert<double>(element);
    element = Convert<std::decay_t<decltype(element)>>(alpha * numbers[i] + kept);
  });
}

std::function<void()> ClaimWorkspace(void* workspace, size_t bytes, int64_t alignment) {
  if (bytes == 0) return [] {};
  const Array array{workspace, DType::kUint8, {static_cast<int64_t>(bytes)}, {1}};
  array.Validate("the workspace", alignment);
  return [=] { std::memset(workspace, 0xff, bytes); };
}

double ReadFactor(const void* factor, DType dtype) {
  PLAIT_CHECK(factor != nullptr && !IsDeviceMemory(factor, 1), "a factor is not on the host");
  return dtype == DType::kFloat64 ? *static_cast<const double*>(factor)
                                  : *static_cast<const float*>(factor);
}

bool Advance(Extents& index, const Extents& extents) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Handle::Handle() {
  const Lock lock = LockRuntime();
  Require(CheckContext());
  Require(CheckOutsideCapture("making a library's handle"));
  device = CurrentDevice()->id;
}

void Handle::Validate() const {
  PLAIT_CHECK(CurrentDevice() != nullptr && CurrentDevice()->id == device,
              "the handle is not the current GPU's");
}

void Handle::Queue(const char* function, cudaStream_t on, std::function<void()> work) const {
  const Lock lock = LockRuntime();
  Validate();
  Require(Enqueue(on, std::move(work)));
  ++calls[function];
}

}  // namespace plait::emulator

int plait_emulator_calls(const char* function) {
  const plait::emulator::Lock lock = plait::emulator::LockRuntime();
  return plait::emulator::calls[function];
}
