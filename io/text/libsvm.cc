#include "io/text/libsvm.h"

#include <algorithm>
#include <utility>

#include "io/text/number.h"

namespace plait::io {
namespace {

/// Walks along a row, up to any comment.
class Items {
 public:
  explicit Items(std::string_view row) : next_(row.data()), end_(row.data() + row.size()) {}

  /// Moves to the next item, and tells whether there is one.
  bool Find() {
    while (next_ != end_ && IsSeparator(*next_)) ++next_;
    return next_ != end_ && *next_ != '#';
  }

  std::string_view Take() {
    const char* const first = next_;
    while (!IsEnd(next_)) ++next_;
    return {first, static_cast<size_t>(next_ - first)};
  }

  /// Takes the item if it is an index below `width`, a colon and a number that `T` holds.
  template <typename T>
  bool TakeEntry(int64_t width, int64_t& index, T& value) {
    const auto [colon, fault] = std::from_chars(next_, end_, index);
    if (fault != std::errc() || index < 0 || index >= width) return false;
    const char* const stop =
        colon != end_ && *colon == ':' ? ScanNumber(colon + 1, end_, value) : nullptr;
    if (stop == nullptr || !IsEnd(stop)) return false;
    next_ = stop;
    return true;
  }

 private:
  static bool IsSeparator(char c) { return c == ' ' || c == '\t' || c == ';'; }
  bool IsEnd(const char* at) const { return at == end_ || IsSeparator(*at) || *at == '#'; }

  const char* next_;
  const char* const end_;
};

bool IsQuery(std::string_view item) {
  return item.rfind("qid:", 0) == 0 && IsNumber(item.substr(4));
}

template <typename T>
struct Entry {
  int64_t index;
  T value;
};

class LibSvm final : public Format {
 public:
  LibSvm(int64_t width, DType dtype, std::string shape_name)
      : width_(width), dtype_(dtype), shape_name_(std::move(shape_name)) {}

  bool IsBlank(std::string_view line) const override { return !Items(line).Find(); }

  bool MayBeHeading(std::string_view row) const override {
    Items items(row);
    if (!items.Find() || !HasWords(items.Take())) return false;
    while (items.Find()) {
      const std::string_view item = items.Take();
      const size_t colon = item.find(':');
      if (colon != std::string_view::npos && IsNumber(item.substr(0, colon))) return false;
    }
    return true;
  }

  std::vector<NDArray> NewArrays(int64_t rows) const override {
    return {NDArray::Deferred(dtype_), NDArray::Deferred(DType::kInt64),
            NDArray::Empty({rows + 1}, DType::kInt64), NDArray::Empty({rows}, dtype_)};
  }

  void Parse(Span<const Row> rows, Span<const NDArray> arrays) const override {
    Dispatch<kNumbers>(dtype_, [&](auto tag) { ParseAs<PLAIT_TYPE(tag)>(rows, arrays); });
  }

 private:
  template <typename T>
  void ParseAs(Span<const Row> rows, Span<const NDArray> arrays) const {
    auto* const starts = arrays[2].tensor().data<int64_t>();
    T* const labels = arrays[3].tensor().data<T>();
    size_t characters = 0;
    for (const Row& row : rows) characters += row.text.size();
    std::vector<Entry<T>> entries;
    entries.reserve(characters / 8);
    starts[0] = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      ParseRow(rows[i], labels[i], entries);
      starts[i + 1] = static_cast<int64_t>(entries.size());
    }
    const Shape shape{starts[rows.size()]};
    auto* values = static_cast<T*>(arrays[0].Materialize(shape));
    auto* indices = static_cast<int64_t*>(arrays[1].Materialize(shape));
    for (const Entry<T>& entry : entries) {
      *values++ = entry.value;
      *indices++ = entry.index;
    }
  }

  template <typename T>
  void ParseRow(const Row& row, T& label, std::vector<Entry<T>>& entries) const {
    Items items(row.text);
    items.Find();
    if (const std::string_view item = items.Take(); !ParseNumber(item, label)) {
      row.Fail("the label, ", Quoted(item), ", ", WhyRefused(item, dtype_));
    }
    const size_t first = entries.size();
    bool ascends = true;
    for (int64_t previous = -1; items.Find();) {
      Entry<T> entry{};
      if (items.TakeEntry(width_, entry.index, entry.value)) {
        ascends &= entry.index > std::exchange(previous, entry.index);
        entries.push_back(entry);
      } else if (const std::string_view item = items.Take(); !IsQuery(item)) {
        FailOnEntry(row, item);
      }
    }
    if (ascends) return;
    const auto begin = entries.begin() + first;
    std::sort(begin, entries.end(), [](auto a, auto b) { return a.index < b.index; });
    const auto twice =
        std::adjacent_find(begin, entries.end(), [](auto a, auto b) { return a.index == b.index; });
    if (twice != entries.end()) row.Fail("index ", twice->index, " comes twice");
  }

  [[noreturn]] void FailOnEntry(const Row& row, std::string_view item) const {
    const size_t colon = item.find(':');
    const std::string_view key = item.substr(0, colon);
    int64_t index = -1;
    const char* const last = key.data() + key.size();
    if (colon == std::string_view::npos || key.empty() ||
        std::from_chars(key.data(), last, index).ptr != last) {
      row.Fail(Quoted(item), " is not of the form index:value");
    }
    if (index < 0 || index >= width_) {
      row.Fail("the index of ", Quoted(item), " is out of range: ", shape_name_, " takes 0 to ",
               width_ - 1, index == width_ ? ". A file that counts from 1 needs one more" : "");
    }
    row.Fail("the value of ", Quoted(item), " ", WhyRefused(item.substr(colon + 1), dtype_));
  }

  const int64_t width_;
  const DType dtype_;
  const std::string shape_name_;
};

}  // namespace

std::unique_ptr<const Format> LibSvmFormat(int64_t width, DType dtype, std::string shape_name) {
  return std::make_unique<LibSvm>(width, dtype, std::move(shape_name));
}

}  // namespace plait::io
