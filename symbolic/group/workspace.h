#pragma once

// A kernel that is made of other operators' kernels, which it runs one after another in its own
// task.

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "operator/operation.h"

namespace plait::group {

/// A tensor that shares in its memory, unless that is the caller's. It must not outlive its
/// workspace.
struct Held : Tensor {
  Held() : Tensor{nullptr, Shape::Unknown(), DType::kUnknown} {}
  Held(Tensor tensor, std::shared_ptr<void> hold = nullptr)
      : Tensor(std::move(tensor)), hold(std::move(hold)) {}

  explicit operator bool() const { return dtype != DType::kUnknown; }
  int64_t rows() const { return shape[0]; }
  /// Rows `first` to `last - 1`.
  Held Rows(int64_t first, int64_t last) const;
  Held Reshaped(const Shape& to) const { return {{address, to, dtype}, hold}; }

  std::shared_ptr<void> hold;
};

class Relay;

/// The memory and the device of one call of such a kernel.
class Workspace {
 public:
  using Body = std::function<void(Workspace&)>;

  /// Makes `body` the kernel of `op`, on every device. It must honour every request. If it
  /// `blocks`, as all that runs Python does, it gets a service thread.
  static void Attach(Op& op, Body body, bool blocks);

  Workspace(const KernelCall& call, Relay* relay);

  /// For its arrays, requests, mode and random key. Kernels get theirs from `Do`.
  const KernelCall& call() const { return call_; }
  /// Calls `work` with a call on the device, whose scratch lasts as long as that work does.
  void Do(FunctionRef<void(const KernelCall&)> work);

  Held New(const Shape& shape, DType dtype);
  Held Full(const Shape& shape, DType dtype, Scalar value);
  /// One of the kernel's outputs, which gets this shape now if that is up to the kernel.
  Held Output(int index, const Shape& shape);

  /// Runs an operator. Each of `out` comes with all that is known of it, and gets new memory if it
  /// has none and is wanted.
  void Apply(const OperationPtr& operation, Span<const Held> in, Span<Held> out,
             Span<const Req> requests, bool is_train = false, RandomKey random = {});

  /// For arrays of one shape.
  void Store(const Held& from, const Held& to, Req request = Req::kWrite);
  /// The given rows of `table`, in `to` if that is an array.
  Held Take(const Held& table, const std::vector<int64_t>& rows, Held to = {},
            Req request = Req::kWrite);
  /// Adds each row of `terms` to the given row of `table`.
  void AddToRows(const Held& terms, const std::vector<int64_t>& rows, const Held& table);
  /// The rows of all the pieces, of which there is at least one.
  Held Join(const std::vector<Held>& pieces);

  /// A vector on the device. `dtype` is int32 or int64.
  Held Send(const std::vector<int64_t>& values, DType dtype);
  Held Send(const std::vector<double>& values);
  std::vector<int64_t> ReadIntegers(const Tensor& x, const std::string& what);
  std::vector<double> ReadReals(const Tensor& x);

 private:
  class Memory;

  void OnDevice(FunctionRef<void(const KernelCall&)> work);
  template <typename T>
  Held SendAs(const std::vector<T>& values, DType dtype);
  void RunKernel(const Operation& operation, Span<const Held> in, Span<Held> out,
                 Span<const Req> requests, bool is_train, RandomKey random);
  void RunOnArrays(const OperationPtr& operation, Span<const Held> in, Span<Held> out,
                   bool is_train, RandomKey random);

  const KernelCall& call_;
  Relay* const relay_;
  /// Null while this is outside the relay's tasks.
  const KernelCall* on_device_;
  /// By size. One stream runs all the work, so a block may be reused at once.
  std::unordered_map<int64_t, std::vector<void*>> free_blocks_;
};

}  // namespace plait::group
