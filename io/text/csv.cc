#include "io/text/csv.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "io/text/number.h"

namespace plait::io {
namespace {

constexpr auto kNone = std::string_view::npos;
/// In the order of preference.
constexpr std::string_view kSeparators = ",;\t| ";
constexpr std::string_view kPadding = " \t";

/// Walks along a row.
class Fields {
 public:
  Fields(std::string_view row, char separator)
      : next_(row.data()), end_(row.data() + row.size()), separator_(separator) {}

  bool done() const { return done_; }

  /// Takes the next field if it is a bare number that `T` holds, as nearly all are.
  template <typename T>
  bool TakeNumber(T& value) {
    SkipSpaces();
    const char* const stop = ScanNumber(next_, end_, value);
    if (stop == nullptr || (stop != end_ && *stop != separator_)) return false;
    Pass(stop);
    return true;
  }

  /// Takes the next field, without its padding and quotes.
  std::string_view Take() {
    SkipSpaces();
    const char* stop = next_;
    for (bool in_quotes = false; stop != end_ && (in_quotes || *stop != separator_); ++stop) {
      in_quotes ^= *stop == '"';
    }
    const std::string_view field = Trim({next_, static_cast<size_t>(stop - next_)}, kPadding);
    Pass(stop);
    const bool is_quoted = field.size() > 1 && field.front() == '"' && field.back() == '"';
    return is_quoted ? Trim(field.substr(1, field.size() - 2), kPadding) : field;
  }

 private:
  void SkipSpaces() {
    while (next_ != end_ && *next_ == ' ') ++next_;
  }
  void Pass(const char* stop) {
    done_ = stop == end_;
    next_ = stop + !done_;
  }

  const char* next_;
  const char* const end_;
  const char separator_;
  bool done_ = false;
};

std::string WithMarksSwapped(std::string_view field) {
  std::string swapped(field);
  for (char& c : swapped) c = c == ',' ? '.' : c == '.' ? ',' : c;
  return swapped;
}

bool IsNumberWithEitherMark(std::string_view field) {
  return IsNumber(field) || IsNumber(WithMarksSwapped(field));
}

/// The number's decimal mark. It is 0 if there is none, or if it may group thousands as in 1,234.
char CertainMark(std::string_view field) {
  const size_t at = field.find_first_of(".,");
  if (at == kNone || !IsNumberWithEitherMark(field)) return 0;
  const size_t start = field.find_first_not_of("+-");
  const bool may_group = at > start && at - start <= 3 && field[start] != '0' &&
                         field.size() == at + 4 && field.find_first_of("eE") == kNone;
  return may_group ? '\0' : field[at];
}

/// What a row holds if it is cut at `separator`.
struct Census {
  Census(std::string_view row, char separator) {
    Fields walk(row, separator);
    for (int64_t place = 1; !walk.done(); ++place) {
      const std::string_view field = walk.Take();
      if (field.empty()) continue;
      fields = place;
      if (IsNumberWithEitherMark(field)) {
        ++numbers;
      } else if (first_text_place == 0) {
        first_text = field;
        first_text_place = place;
      }
    }
  }

  /// Empty ones at the end do not count.
  int64_t fields = 0;
  int64_t numbers = 0;
  std::string_view first_text;
  int64_t first_text_place = 0;
};

class Csv final : public Format {
 public:
  Csv(const Shape& shape, DType dtype, std::string shape_name, const Dialect& companion)
      : shape_(shape),
        width_(CountBytes(shape, dtype) / SizeOf(dtype)),
        dtype_(dtype),
        shape_name_(std::move(shape_name)),
        usual_separator_(companion.separator == ';' || companion.mark == ',' ? ';' : ',') {}

  // A comment needs its space, since a spreadsheet's faults look like #N/A.
  bool IsBlank(std::string_view line) const override {
    if (!line.empty() && IsDigit(line.front())) return false;
    return line.find_first_not_of(kSeparators) == kNone || line == "#" || line.rfind("# ", 0) == 0;
  }

  bool MayBeHeading(std::string_view row) const override { return HasWords(row); }

  Dialect Settle(Span<const Row> headings, const Row& first) const override {
    const char separator = FindSeparator(first.text);
    for (const Row& heading : headings) {
      const Census census(heading.text, separator);
      const bool is_title = census.first_text_place == 1 && census.fields < width_;
      if (census.numbers == 0 || is_title) continue;
      heading.Fail("it has numbers, but field ", census.first_text_place, " is ",
                   Quoted(census.first_text), ". If this is a header, name every column or ",
                   "start the line with '# '");
    }
    return {separator};
  }

  void Study(std::string_view row, Dialect& dialect) const override {
    if (dialect.mark != 0) return;
    if (dialect.separator == ',' && row.find('"') == kNone) return;
    if (row.find(',') == kNone && row.find('.') == kNone) return;
    for (Fields fields(row, dialect.separator); !fields.done() && dialect.mark == 0;) {
      dialect.mark = CertainMark(fields.Take());
    }
  }

  std::vector<NDArray> NewArrays(int64_t rows) const override {
    Shape shape{rows};
    for (const int64_t extent : shape_) shape.push_back(extent);
    return {NDArray::Empty(shape, dtype_)};
  }

  void Parse(Span<const Row> rows, Span<const NDArray> arrays) const override {
    Dispatch<kNumbers>(dtype_, [&](auto tag) {
      auto* const values = arrays[0].tensor().data<PLAIT_TYPE(tag)>();
      for (size_t i = 0; i < rows.size(); ++i) ParseRow(rows[i], values + i * width_);
    });
  }

 private:
  /// The one that gives the right count of numbers, or else the most.
  char FindSeparator(std::string_view row) const {
    row.remove_prefix(std::min(row.find_first_not_of(' '), row.size()));
    char best = usual_separator_;
    int64_t most = 0;
    for (const char separator : kSeparators) {
      if (separator != usual_separator_ && row.find(separator) == kNone) continue;
      const Census census(row, separator);
      if (census.numbers == width_ && census.fields == width_) return separator;
      if (census.numbers > most) std::tie(best, most) = std::pair(separator, census.numbers);
    }
    return best;
  }

  template <typename T>
  void ParseRow(const Row& row, T* values) const {
    const bool has_commas = row.source->dialect.mark == ',';
    Fields fields(row.text, row.source->dialect.separator);
    for (int64_t i = 0; i < width_; ++i) {
      if (!has_commas && fields.TakeNumber(values[i])) continue;
      if (fields.done()) FailOnCount(row);
      const std::string_view field = fields.Take();
      const bool is_number = has_commas ? ParseNumber(WithMarksSwapped(field), values[i])
                                        : ParseNumber(field, values[i]);
      if (!is_number) FailOnField(row, i + 1, field);
    }
    while (!fields.done()) {
      if (!fields.Take().empty()) FailOnCount(row);
    }
  }

  [[noreturn]] void FailOnCount(const Row& row) const {
    const int64_t count = Census(row.text, row.source->dialect.separator).fields;
    row.Fail("it has ", count, count == 1 ? " field" : " fields", ", but ", shape_name_, " takes ",
             width_);
  }

  [[noreturn]] void FailOnField(const Row& row, int64_t place, std::string_view field) const {
    if (field.empty()) row.Fail("field ", place, " is empty. Write nan for a missing value");
    const char mark = row.source->dialect.mark;
    const std::string text = mark == ',' ? WithMarksSwapped(field) : std::string(field);
    std::string cause = WhyRefused(text, dtype_);
    if (!IsNumber(text) && IsNumberWithEitherMark(text)) {
      cause = mark == 0     ? "may have a decimal comma or a thousands separator. Use points"
              : mark == ',' ? "has a point, but the file has decimal commas"
                            : "has a comma, but the file has decimal points";
    }
    row.Fail("field ", place, ", ", Quoted(field), ", ", cause);
  }

  const Shape shape_;
  const int64_t width_;
  const DType dtype_;
  const std::string shape_name_;
  const char usual_separator_;
};

}  // namespace

std::unique_ptr<const Format> CsvFormat(const Shape& shape, DType dtype, std::string shape_name,
                                        const Dialect& companion) {
  return std::make_unique<Csv>(shape, dtype, std::move(shape_name), companion);
}

}  // namespace plait::io
