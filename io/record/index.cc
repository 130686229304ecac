#include "io/record/index.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "base/warning.h"
#include "io/record/format.h"
#include "io/text/text_file.h"

namespace plait::io {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
/// The first of these that a line holds is its separator.
constexpr std::string_view kSeparators = "\t;,| ";
constexpr int64_t kLongestLine = 1 << 16;
constexpr size_t kMostQuoted = 60;

/// Visits each line, without its end, and its number from 1. An error gains the file and that
/// number.
void ForEachLine(const TextFile& file, FunctionRef<void(std::string_view, int64_t)> visit) {
  std::string text;
  int64_t number = 1;
  for (int64_t first = 0; first < file.size(); first += kLongestLine) {
    text += file.Read(first, kLongestLine);
    if (first + kLongestLine >= file.size()) text += '\n';
    std::string_view rest = text;
    try {
      for (size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
        visit(Trim(rest.substr(0, end), "\r"), number);
        rest.remove_prefix(end + 1);
        ++number;
      }
      PLAIT_CHECK(rest.size() < size_t{kLongestLine}, "it is too long for a key and an offset");
    } catch (const Error& error) {
      Fail("'", file.path(), "', line ", number, ": ", error.what());
    }
    text.erase(0, text.size() - rest.size());
  }
}

bool StartsAsNumber(std::string_view field) { return field.find_first_of("+-0123456789") == 0; }

struct Fields {
  std::string_view key;
  std::string_view offset;
  char separator = 0;

  /// Words with a number after a space, as in "Export 2024", are a title too.
  bool AreHeading() const {
    return !StartsAsNumber(key) && (separator == ' ' || !StartsAsNumber(offset));
  }
};

Fields Split(std::string_view line) {
  for (const char separator : kSeparators) {
    const size_t at = line.find(separator);
    if (at == std::string_view::npos) continue;
    return {Trim(line.substr(0, at), " \""), Trim(line.substr(at + 1), " \t\""), separator};
  }
  return {line, {}};
}

std::optional<int64_t> ParseOffset(std::string_view text) {
  int64_t offset = 0;
  const char* end = text.data() + text.size();
  const auto [stop, fault] = std::from_chars(text.data(), end, offset);
  if (fault != std::errc() || stop != end || offset < 0) return std::nullopt;
  return offset;
}

void CheckOffset(int64_t offset, const RecordReader& records) {
  PLAIT_CHECK(offset < records.size(), "the offset ", offset, " is outside '", records.path(),
              "', which has ", records.size(),
              " bytes: that file is cut off, or the index is that of another");
  PLAIT_CHECK(offset % record_format::kAlignment == 0, "no record can start at the offset ", offset,
              ", which is not a multiple of ", record_format::kAlignment);
}

/// The bytes that follow the record at `offset`. Damage to that one is for its reader to report.
int64_t BytesAfter(int64_t offset, const RecordReader& records) {
  try {
    return records.size() - records.Skip(offset);
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

void ReadIndex(const std::string& path, const RecordReader& records,
               FunctionRef<void(const IndexEntry&)> visit) {
  std::optional<int64_t> last;
  ForEachLine(TextFile(path), [&](std::string_view text, int64_t number) {
    // Files that were joined have a mark each.
    if (text.rfind(kByteOrderMark, 0) == 0) text.remove_prefix(kByteOrderMark.size());
    // A spreadsheet fills empty rows and columns with separators.
    const std::string_view line = Trim(text, kSeparators);
    const Fields fields = Split(line);
    if (Trim(line, "\t;,| \"").empty() || (!last && fields.AreHeading())) return;
    const std::optional<int64_t> offset = ParseOffset(fields.offset);
    PLAIT_CHECK(offset && !fields.key.empty(), "expected a key and an offset, got '",
                line.substr(0, kMostQuoted), "'");
    CheckOffset(*offset, records);
    visit({fields.key, *offset, number});
    last = std::max(last, offset);
  });
  PLAIT_CHECK(last || records.size() == 0, "'", path,
              "' has no line with a key and an offset, though '", records.path(), "' is not empty");
  if (const int64_t unlisted = last ? BytesAfter(*last, records) : 0; unlisted > 0) {
    Warn(StrCat("'", path, "' lists no record in the last ", unlisted, " of the ", records.size(),
                " bytes of '", records.path(),
                "': unless it is meant to choose some, it is cut off"));
  }
}

std::vector<int64_t> ReadIndexOffsets(const std::string& path, const RecordReader& records) {
  std::vector<int64_t> offsets;
  ReadIndex(path, records, [&](const IndexEntry& entry) { offsets.push_back(entry.offset); });
  return offsets;
}

}  // namespace plait::io
