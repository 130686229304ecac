#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "io/record/reader.h"

namespace plait::io {

struct IndexEntry {
  std::string_view key;
  int64_t offset;
  /// From 1.
  int64_t line;
};

/// Visits each line `KEY<TAB>OFFSET` of the `.idx` file of `records`, in order.
///
/// The file may be as editors and spreadsheets save it: as any `TextFile`, and with blank lines,
/// headings, quotes, or another separator. Any other line, and an offset at which no record can
/// start, fails with the file, the line and the cause. It warns if the index stops short of the
/// last record.
void ReadIndex(const std::string& path, const RecordReader& records,
               FunctionRef<void(const IndexEntry&)> visit);

/// The offsets alone, in the index's order.
std::vector<int64_t> ReadIndexOffsets(const std::string& path, const RecordReader& records);

}  // namespace plait::io
