#include "io/record/index.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "io/record/format.h"

namespace plait::io {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
/// The first of these that a line holds is its separator.
constexpr std::string_view kSeparators = "\t;,| ";
constexpr size_t kLongestLine = 1 << 16;
constexpr size_t kMostQuoted = 60;

/// Reads up to a LF, a CR or both. Returns false at the end of the file.
bool ReadLine(std::istream& file, std::string& line) {
  line.clear();
  std::streambuf& bytes = *file.rdbuf();
  for (int byte = bytes.sbumpc(); byte != EOF; byte = bytes.sbumpc()) {
    if (byte == '\r' && bytes.sgetc() == '\n') bytes.sbumpc();
    if (byte == '\r' || byte == '\n') return true;
    PLAIT_CHECK(byte != 0 && line.size() < kLongestLine,
                "this is not lines of UTF-8 text, but UTF-16 or a binary file");
    line.push_back(static_cast<char>(byte));
  }
  return !line.empty();
}

std::string_view Trim(std::string_view text, std::string_view dropped) {
  text.remove_prefix(std::min(text.find_first_not_of(dropped), text.size()));
  return text.substr(0, text.find_last_not_of(dropped) + 1);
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

}  // namespace

void ReadIndex(const std::string& path, const RecordReader& records,
               FunctionRef<void(const IndexEntry&)> visit) {
  std::ifstream file = OpenToRead(path);
  bool has_entries = false;
  int64_t number = 1;
  try {
    for (std::string text; ReadLine(file, text); ++number) {
      if (text.rfind(kByteOrderMark, 0) == 0) text.erase(0, kByteOrderMark.size());
      // A spreadsheet fills empty rows and columns with separators.
      const std::string_view line = Trim(text, kSeparators);
      const Fields fields = Split(line);
      if (Trim(line, "\t;,| \"").empty() || (!has_entries && fields.AreHeading())) continue;
      const std::optional<int64_t> offset = ParseOffset(fields.offset);
      PLAIT_CHECK(offset && !fields.key.empty(), "expected a key and an offset, got '",
                  line.substr(0, kMostQuoted), "'");
      CheckOffset(*offset, records);
      visit({fields.key, *offset, number});
      has_entries = true;
    }
  } catch (const Error& error) {
    Fail("'", path, "', line ", number, ": ", error.what());
  } catch (const std::ios::failure& failure) {
    Fail("cannot read '", path, "': ", failure.code().message());
  }
  PLAIT_CHECK(has_entries || records.size() == 0, "'", path,
              "' has no line with a key and an offset, though '", records.path(), "' is not empty");
}

std::vector<int64_t> ReadIndexOffsets(const std::string& path, const RecordReader& records) {
  std::vector<int64_t> offsets;
  ReadIndex(path, records, [&](const IndexEntry& entry) { offsets.push_back(entry.offset); });
  return offsets;
}

}  // namespace plait::io
