#include "io/text/number.h"

namespace plait::io {
namespace {

/// `from_chars`, which takes no plus sign itself.
template <typename Real>
std::from_chars_result FromChars(const char* first, const char* last, Real& value) {
  const bool has_plus = last - first > 1 && *first == '+' && first[1] != '-';
  return std::from_chars(first + has_plus, last, value);
}

}  // namespace

const char* ScanRealSlowly(const char* first, const char* last, double& value) {
  const auto [stop, fault] = FromChars(first, last, value);
  if (fault != std::errc::result_out_of_range) return fault == std::errc() ? stop : nullptr;
  // What is too small rounds to zero, as it does in any narrower type.
  long double wide = 0;
  if (FromChars(first, stop, wide).ec != std::errc() || std::abs(wide) > 1) return nullptr;
  value = static_cast<double>(wide);
  return stop;
}

bool IsNumber(std::string_view text) {
  double value = 0;
  const char* const last = text.data() + text.size();
  return !text.empty() && FromChars(text.data(), last, value).ptr == last;
}

std::string WhyRefused(std::string_view text, DType dtype) {
  if (!IsNumber(text)) return "is not a number";
  double value = 0;
  if (Contains(kIntegers, dtype) && ParseNumber(text, value)) {
    if (value != std::trunc(value)) return StrCat("is not a whole number, as ", dtype, " needs");
    if (dtype == DType::kInt64 && std::abs(value) < 0x1p63) {
      return "is too large to be exact unless it is written in digits alone";
    }
  }
  return StrCat("is out of the range of ", dtype);
}

}  // namespace plait::io
