#include "io/text/text_file.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/file_kind.h"

namespace plait::io {
namespace {

namespace fs = std::filesystem;

/// Fewer, if the file ends first.
std::string ReadBytes(std::ifstream& file, int64_t first, int64_t count) {
  std::string bytes(count, '\0');
  file.seekg(first).read(bytes.data(), count);
  bytes.resize(file.gcount());
  return bytes;
}

void NarrowUtf16(std::string& text, bool is_big_endian) {
  for (size_t i = 0; i < text.size() / 2; ++i) {
    const int unit = static_cast<uint8_t>(text[2 * i + !is_big_endian]) << 8 |
                     static_cast<uint8_t>(text[2 * i + is_big_endian]);
    const int lead = unit < 0x800 ? 0xC0 | unit >> 6 : 0xE0 | unit >> 12;
    text[i] = static_cast<char>(unit < 0x80 ? unit : lead);
  }
  text.resize(text.size() / 2);
}

}  // namespace

TextFile::TextFile(std::string path) : path_(std::move(path)) {
  std::error_code ignored;
  PLAIT_CHECK(!fs::is_other(path_, ignored), "cannot read '", path_,
              "': it is a pipe or a device, and every epoch must read it again");
  std::ifstream file = OpenToRead(path_);
  absolute_ = fs::absolute(path_);
  const int64_t bytes = file.seekg(0, std::ios::end).tellg();
  const std::string start = ReadBytes(file, 0, kTellingBytes);

  if (start.rfind("\xFF\xFE", 0) == 0 || start.rfind("\xFE\xFF", 0) == 0) {
    encoding_ = start[0] == '\xFF' ? Encoding::kUtf16Little : Encoding::kUtf16Big;
    mark_bytes_ = 2;
    PLAIT_CHECK(bytes % 2 == 0, "'", path_, "' is UTF-16 that ends within a character");
  } else {
    mark_bytes_ = start.rfind("\xEF\xBB\xBF", 0) == 0 ? 3 : 0;
    const std::string_view kind = RecognizeFile(start);
    const bool may_be_header = start[mark_bytes_] == '<';  // As in <DATE>,<OPEN>.
    PLAIT_CHECK(kind.empty() || may_be_header, "'", path_, "' is not a table: it is ", kind);
  }
  size_ = (bytes - mark_bytes_) / bytes_each();
  PLAIT_CHECK(Read(0, kTellingBytes).find('\0') == std::string::npos, "'", path_,
              "' is not text in UTF-8, or in UTF-16 with a byte-order mark");
}

std::string TextFile::Read(int64_t first, int64_t count) const {
  // One character more tells whether a last CR stands alone.
  const int64_t bytes = std::min(count + 1, size_ - first) * bytes_each();
  std::ifstream file = OpenToRead(absolute_);
  std::string text = ReadBytes(file, mark_bytes_ + first * bytes_each(), bytes);
  PLAIT_CHECK(!file.bad(), "cannot read '", path_, "': the device reports an error");
  if (static_cast<int64_t>(text.size()) != bytes) FailAsChanged();
  if (encoding_ != Encoding::kBytes) NarrowUtf16(text, encoding_ == Encoding::kUtf16Big);
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  text.resize(std::min(count, size_ - first));
  return text;
}

void TextFile::FailAsChanged() const { Fail("'", path_, "' has changed since it was opened"); }

}  // namespace plait::io
