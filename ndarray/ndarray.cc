#include "ndarray/ndarray.h"

#include <utility>

#include "ndarray/memory.h"
#include "ndarray/transfer.h"

namespace plait {

// Each task holds its arrays, so the memory can go back to the pool at once. Kernels on a GPU may
// be yet to run, but the pool knows of them. A lender does not, and is kept until they end.
NDArray::Chunk::~Chunk() {
  if (lender && !device.is_host()) {
    Engine::Default().DeleteVar(var, [kept = std::move(lender)] {});
  } else {
    Engine::Default().DeleteVar(var);
  }
  buffer = {};
  TraceMemory(device);
}

NDArray NDArray::Empty(const Shape& shape, DType dtype, Device device, Reuse reuse) {
  Buffer buffer = Allocate(device, CountBytes(shape, dtype), reuse);
  auto chunk = Ref<Chunk>::Make(device);
  chunk->buffer = std::move(buffer);
  std::byte* address = chunk->buffer.data();
  return {std::move(chunk), address, shape, dtype, true};
}

NDArray NDArray::Deferred(DType dtype, Device device) {
  RequireAvailable(device);
  NDArray array(Ref<Chunk>::Make(device), nullptr, Shape::Unknown(), dtype, true);
  array.view_->deferred = true;
  return array;
}

NDArray NDArray::Placeholder(const Shape& shape, DType dtype, Device device) {
  return {Ref<Chunk>::Make(device), nullptr, shape, dtype, true};
}

NDArray NDArray::Borrowed(const Tensor& memory, Device device, std::shared_ptr<void> lender) {
  RequireAvailable(device);
  auto chunk = Ref<Chunk>::Make(device);
  chunk->lender = std::move(lender);
  return {std::move(chunk), memory.bytes(), memory.shape, memory.dtype, true};
}

void NDArray::UseOn(Timeline& timeline) const {
  const Chunk* chunk = &*view_->chunk;
  while (chunk->owner) chunk = &*chunk->owner;
  if (chunk->buffer && !device().is_host()) chunk->buffer.UseOn(timeline);
}

void* NDArray::Materialize(const Shape& shape) const {
  view_->chunk->buffer = Allocate(device(), CountBytes(shape, dtype()));
  view_->address = view_->chunk->buffer.data();
  view_->shape = shape;
  view_->deferred.store(false, std::memory_order_release);
  return view_->address;
}

NDArray NDArray::StandIn(const NDArray& sibling) const {
  Ref<Chunk> chunk = sibling ? sibling.view_->chunk : Ref<Chunk>::Make(device());
  chunk->owner = view_->chunk;
  return {std::move(chunk), view_->address, shape(), dtype(), is_whole()};
}

NDArray NDArray::Part(int64_t offset, int64_t bytes) const {
  auto chunk = Ref<Chunk>::Make(device());
  chunk->owner = view_->chunk;
  return {std::move(chunk), view_->address + offset, {bytes}, DType::kUint8, true};
}

NDArray NDArray::Reshaped(const Shape& shape) const {
  PLAIT_CHECK(CountBytes(shape, dtype()) == nbytes(), "cannot view shape ", this->shape(), " as ",
              shape, ": the sizes differ");
  return {view_->chunk, view_->address, shape, dtype(), is_whole()};
}

NDArray NDArray::Rows(int64_t first, int64_t last) const {
  Shape rows = shape();
  PLAIT_CHECK(rows.rank() > 0 && 0 <= first && first <= last && last <= rows[0], "rows ", first,
              " to ", last, " are out of range for shape ", rows);
  const bool whole = is_whole() && last - first == rows[0];
  const int64_t offset = first * rows.Product(1, rows.rank()) * SizeOf(dtype());
  rows[0] = last - first;
  return {view_->chunk, view_->address + offset, rows, dtype(), whole};
}

NDArray NDArray::Reused(const Shape& shape, DType dtype) const {
  PLAIT_CHECK(CountBytes(shape, dtype) <= nbytes(), "shape ", shape, " of ", dtype,
              " does not fit in ", nbytes(), " bytes");
  return {view_->chunk, view_->address, shape, dtype, is_whole()};
}

void NDArray::WaitToRead() const { Engine::Default().WaitForVar(var()); }

void NDArray::WaitToWrite() const {
  Engine::Default().Run([&] { ++view_->chunk->waits; }, {var()}, {var()});
}

void NDArray::Read(FunctionRef<void(const Tensor&)> reader) const {
  NDArray source = *this;
  if (!device().is_host()) {
    source = Empty(shape(), dtype(), kStaging);
    Transfer(*this, source);
  }
  Engine::Default().Run([&] { reader(source.tensor()); }, {source.var()}, {});
}

}  // namespace plait
