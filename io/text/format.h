#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/text/text_file.h"
#include "ndarray/ndarray.h"

namespace plait::io {

/// How one file writes its numbers.
struct Dialect {
  char separator = ',';
  /// The decimal mark, or 0 if no number has shown which it is.
  char mark = 0;
};

struct Source {
  TextFile file;
  Dialect dialect;
};

/// A line that is not blank, without its ending.
struct Row {
  std::string_view text;
  int64_t line;
  const Source* source;

  template <typename... Parts>
  [[noreturn]] void Fail(Parts... parts) const {
    plait::Fail("'", source->file.path(), "', line ", line, ": ", parts...);
  }
};

/// A way of writing one example on each line. Any thread may use it.
class Format {
 public:
  virtual ~Format() = default;

  /// Whether the line holds nothing, or only a comment.
  virtual bool IsBlank(std::string_view line) const = 0;
  /// Whether a row at the top of a file may be a title or a header.
  virtual bool MayBeHeading(std::string_view row) const = 0;
  /// Learns the dialect from the row after a file's headings. Fails if it shows one of them to be
  /// a damaged row.
  virtual Dialect Settle(Span<const Row> /*headings*/, const Row& /*first*/) const { return {}; }
  /// Learns more of the dialect. It sees every row before any is parsed.
  virtual void Study(std::string_view /*row*/, Dialect& /*dialect*/) const {}

  /// New arrays for `Parse` to fill.
  virtual std::vector<NDArray> NewArrays(int64_t rows) const = 0;
  virtual void Parse(Span<const Row> rows, Span<const NDArray> arrays) const = 0;
};

/// Whether `text` has a word. Numbers such as `1e3` and `nan` are none, and nor are the usual
/// signs of a missing value, such as `NA`.
bool HasWords(std::string_view text);

/// Part of a file, fit to show in a message.
std::string Quoted(std::string_view text);

}  // namespace plait::io
