#pragma once

// Arrays that know how they were computed, and the work on them that can be recorded.

#include <memory>
#include <vector>

#include "ndarray/autograd/mode.h"
#include "ndarray/autograd/tape.h"
#include "ndarray/row_gradient.h"

namespace plait::autograd {

/// Takes a leaf's gradient by rows, once in each backward pass.
class RowReceiver {
 public:
  virtual ~RowReceiver() = default;

  virtual void Receive(const RowGradient& gradient, Req request) = 0;
};

/// An array and its place on the tape: what a user holds. Tasks hold the bare array, so they keep
/// no tape alive. Threads that share one must take turns, as Python's do.
class Tracked {
 public:
  Tracked() = default;
  explicit Tracked(NDArray array, Edge origin = {})
      : array_(std::move(array)), origin_(std::move(origin)) {}

  const NDArray& array() const { return array_; }
  /// What made its present value. Empty if that was not recorded, or is spent.
  Edge origin() const;

  /// Makes it a leaf, whose gradient goes to `gradient`, or else to `receiver`.
  void Mark(const NDArray& gradient, Req request, std::shared_ptr<RowReceiver> receiver = {});
  /// Those two, if it is a leaf.
  NDArray gradient() const;
  const RowReceiver* receiver() const;

  /// Follows `view`, which is some or all of this array's memory. `operation`, if there is one,
  /// would give the same values.
  Tracked View(NDArray view, const OperationPtr& operation = nullptr);

  /// Whether the tape takes the two for one value, given that they are the same elements.
  bool HasSameHistory(const Tracked& alias) const;

  /// Pushes `write`, which overwrites each of `arrays` once. It returns the node, if it recorded
  /// one, whose outputs they then are.
  static void Overwrite(Span<Tracked* const> arrays, FunctionRef<std::shared_ptr<Node>()> write);

 private:
  /// An array and the views that were taken of it while recording. A recorded write to one of them
  /// is a new origin for all.
  struct Family {
    NDArray whole;
    Edge origin;
    uint64_t writes = 0;
  };

  void SetOrigin(Edge origin);

  NDArray array_;
  mutable Edge origin_;
  std::shared_ptr<Family> family_;
  /// How many of the family's writes `origin_` allows for.
  mutable uint64_t writes_seen_ = 0;
};

using Inputs = Span<const Tracked* const>;
using Results = SmallVector<Tracked, 2>;

// As in `ndarray/invoke.h`, under the thread's `Mode`.

/// Returns nothing if outputs are `given`.
Results Invoke(const OperationPtr& operation, Inputs inputs, Span<Tracked* const> given = {},
               Device device = {}, Outputs which = Outputs::kVisible);
void Fill(Tracked& array, Scalar value);
void Copy(const Tracked& from, Tracked& to);
Tracked CopyTo(const Tracked& from, DType dtype, Device device);

/// Code that brings its own gradient.
class Function {
 public:
  virtual ~Function() = default;

  virtual std::string Name() const = 0;
  /// One gradient for each input, or no array where it is zero.
  virtual std::vector<NDArray> Backward(const std::vector<NDArray>& output_gradients) = 0;
};

/// Records that `function` made `outputs`, and will read `saved` again.
Results RecordFunction(std::shared_ptr<Function> function, Inputs inputs,
                       Span<const NDArray> outputs, Span<const NDArray> saved);

}  // namespace plait::autograd
