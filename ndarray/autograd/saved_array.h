#pragma once

#include <cstdint>
#include <memory>

#include "ndarray/ndarray.h"

namespace plait::autograd {

class WriteLog;

/// An array that is kept for a backward pass, and can tell whether it still holds the same values.
/// It goes by the writes that have been pushed, so the answer never depends on timing.
class SavedArray {
 public:
  SavedArray() = default;
  explicit SavedArray(NDArray array);

  explicit operator bool() const { return static_cast<bool>(array_); }
  const NDArray& array() const { return array_; }
  bool IsIntact() const;

 private:
  NDArray array_;
  uint64_t version_ = 0;
  /// For a view of part of an array: where the array was written, and how much of that is old.
  std::shared_ptr<WriteLog> log_;
  size_t known_writes_ = 0;
};

/// Reports that one write to `array` was just pushed. Views share a version, so a write that is not
/// reported counts against all of them.
void NoteWrite(const NDArray& array);

}  // namespace plait::autograd
