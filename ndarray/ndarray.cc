#include "ndarray/ndarray.h"

#include <utility>

#include "ndarray/memory.h"

namespace plait {

// No task is using the memory, since each holds its arrays: it can go back to the pool at once.
NDArray::Chunk::~Chunk() {
  Engine::Default().DeleteVar(var);
  buffer = {};
  TraceMemory();
}

NDArray NDArray::Empty(const Shape& shape, DType dtype, Device device) {
  RequireAvailable(device);
  auto chunk = Ref<Chunk>::Make(device);
  chunk->buffer = AllocateHost(CountBytes(shape, dtype));
  std::byte* address = chunk->buffer.data();
  return {std::move(chunk), address, shape, dtype, true};
}

NDArray NDArray::Deferred(DType dtype, Device device) {
  RequireAvailable(device);
  NDArray array(Ref<Chunk>::Make(device), nullptr, Shape::Unknown(), dtype, true);
  array.view_->deferred = true;
  return array;
}

NDArray NDArray::Placeholder(const Shape& shape, DType dtype) {
  return {Ref<Chunk>::Make(Device()), nullptr, shape, dtype, true};
}

void* NDArray::Materialize(const Shape& shape) const {
  view_->chunk->buffer = AllocateHost(CountBytes(shape, dtype()));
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
  Engine::Default().Run([] {}, {var()}, {var()});
}

void NDArray::Read(FunctionRef<void(const Tensor&)> reader) const {
  Engine::Default().Run([&] { reader(tensor()); }, {var()}, {});
}

}  // namespace plait
