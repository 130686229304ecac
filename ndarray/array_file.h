#pragma once

// MXNet's array list files (`.params`, `.nd`). docs/formats.md describes the layout.

#include <istream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ndarray/sparse_array.h"

namespace plait {

struct ArrayList {
  /// A file may hold "no array" in some places.
  std::vector<NDArray> arrays;
  /// One for each array, or none.
  std::vector<std::string> names;
  /// The sparse arrays, by their places in `arrays`, which has no array there.
  std::map<size_t, SparseArray> sparse{};
};

/// The dtype that values stored under a dtype code get. Four codes have no dtype of their own:
/// int16 and uint16 become int32, and uint32 and uint64 become int64.
std::optional<DType> DTypeOnLoading(int64_t code);

/// Waits for the arrays, and replaces the file atomically.
void SaveArrays(const std::string& path, const ArrayList& list);

ArrayList LoadArrays(const std::string& path);

/// Reads a stream that can seek, from its start. Errors call it `source`.
ArrayList LoadArrays(std::istream& stream, const std::string& source);

}  // namespace plait
