#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/device.h"
#include "base/ref.h"
#include "engine/engine.h"
#include "operator/tensor.h"
#include "storage/pool.h"

namespace plait {

/// A handle to a dense array whose value is computed asynchronously.
///
/// Copying a handle shares the array. A view shares its base's memory and its engine variable, so
/// all work on one piece of memory is ordered. Every task holds the arrays that it uses.
class NDArray {
 public:
  /// No array.
  NDArray() = default;

  /// An array whose elements are not set.
  static NDArray Empty(const Shape& shape, DType dtype, Device device = {},
                       Reuse reuse = Reuse::kInStreamOrder);
  /// An array whose shape a task will give it, by `Materialize`.
  static NDArray Deferred(DType dtype, Device device = {});
  /// A shape and a dtype with no elements, for an output that nobody wants.
  static NDArray Placeholder(const Shape& shape, DType dtype, Device device);
  /// An array over someone else's memory. `lender` keeps that alive, and is dropped on any thread
  /// once no work needs it.
  static NDArray Borrowed(const Tensor& memory, Device device, std::shared_ptr<void> lender);

  explicit operator bool() const { return static_cast<bool>(view_); }

  /// Waits if the shape is deferred.
  const Shape& shape() const {
    if (is_deferred()) WaitToRead();
    return view_->shape;
  }
  bool is_deferred() const { return view_->deferred.load(std::memory_order_acquire); }
  DType dtype() const { return view_->dtype; }
  Device device() const { return view_->chunk->device; }
  int64_t nbytes() const { return shape().size() * SizeOf(dtype()); }

  /// The same elements under another shape.
  NDArray Reshaped(const Shape& shape) const;
  /// Rows `first` to `last - 1` of the first axis.
  NDArray Rows(int64_t first, int64_t last) const;
  /// The same memory for a new purpose: writing the result counts as overwriting all of this.
  NDArray Reused(const Shape& shape, DType dtype) const;

  /// Each throws the failure, if any, that spoiled the array.
  void WaitToRead() const;
  void WaitToWrite() const;
  /// Calls `reader` with the elements as of now, on the host. Later writes do not disturb it.
  void Read(FunctionRef<void(const Tensor&)> reader) const;

  // For code that pushes tasks.

  Var var() const { return view_->chunk->var; }
  /// How many writes to it, or to any array that shares its variable, have been pushed.
  uint64_t version() const { return Engine::Default().Version(var()) - view_->chunk->waits; }
  /// Whether writing this array overwrites all that its variable stands for.
  bool is_whole() const { return view_->whole; }
  /// The elements, to touch only in a task that declares `var`, or while the array is new. Never
  /// waits: a deferred array has neither shape nor address yet.
  Tensor tensor() const { return {view_->address, view_->shape, view_->dtype}; }
  /// A stream task calls this before it queues work on the elements.
  void UseOn(Timeline& timeline) const;
  /// Gives a deferred array its shape and memory, from the task that writes it.
  void* Materialize(const Shape& shape) const;
  /// Some of the bytes, under a fresh variable. The caller orders the work on parts that overlap.
  NDArray Part(int64_t offset, int64_t bytes) const;
  /// The same elements under a fresh variable, or under that of `sibling`, an earlier stand-in.
  NDArray StandIn(const NDArray& sibling) const;

 private:
  /// Memory, and the variable that orders the work on it.
  struct Chunk {
    explicit Chunk(Device device) : device(device), var(Engine::Default().NewVar()) {}
    ~Chunk();
    Chunk(const Chunk&) = delete;
    Chunk& operator=(const Chunk&) = delete;

    const Device device;
    const Var var;
    Buffer buffer;
    /// For a stand-in or a part: the chunk that has the memory.
    Ref<Chunk> owner;
    /// For a borrowed array, in place of a buffer.
    std::shared_ptr<void> lender;
    /// The calls of `WaitToWrite`, which the engine counts as writes.
    std::atomic<uint64_t> waits{0};
  };

  struct View {
    View(Ref<Chunk> chunk, std::byte* address, const Shape& shape, DType dtype, bool whole)
        : chunk(std::move(chunk)), address(address), shape(shape), dtype(dtype), whole(whole) {}

    const Ref<Chunk> chunk;
    std::byte* address;
    Shape shape;
    const DType dtype;
    const bool whole;
    std::atomic<bool> deferred{false};
  };

  NDArray(Ref<Chunk> chunk, std::byte* address, const Shape& shape, DType dtype, bool whole)
      : view_(Ref<View>::Make(std::move(chunk), address, shape, dtype, whole)) {}

  Ref<View> view_;
};

}  // namespace plait
