#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "ndarray/ndarray.h"
#include "operator/operation.h"

namespace plait {

/// Lets programs that are bound to the same weights keep one copy of what their cached steps make
/// of them: packed weights, above all. Any thread may use it.
class StepCache {
 public:
  struct Result {
    std::vector<NDArray> outputs;
    /// Tells which versions of the inputs the outputs come from. It is set once the step has been
    /// pushed, so threads need no lock: two that find it stale both push, and both are right.
    std::atomic<uint64_t> stamp{0};
  };

  /// Tells one piece of work from another, as long as its arrays live.
  class Key {
   public:
    explicit Key(const Operation& operation) : op_(&operation.op()), attrs_(operation.attrs()) {}

    /// Notes the form of the next input or output.
    void Add(const Shape& shape, DType dtype);
    /// Notes that the step reads this array's elements.
    void AddElements(const NDArray& array);

    bool operator<(const Key& other) const {
      return std::tie(arrays_, op_, attrs_) < std::tie(other.arrays_, other.op_, other.attrs_);
    }

   private:
    const Op* op_;
    Attrs attrs_;
    std::vector<int64_t> arrays_;
  };

  /// The result that some program holds for this work, or else one from `make`. Its holder must
  /// keep the step's inputs and its operator alive.
  std::shared_ptr<Result> Find(Key key, FunctionRef<std::shared_ptr<Result>()> make);

 private:
  std::shared_ptr<Result> Exchange(Key& key, const std::shared_ptr<Result>& offered);
  void ForgetDropped();

  std::mutex mutex_;
  std::map<Key, std::weak_ptr<Result>> results_;
  size_t live_count_ = 0;
};

}  // namespace plait
