#pragma once

// Numbers as text. Nothing here depends on the locale, and nothing turns a fault into a value.

#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/dtype.h"

namespace plait::io {

constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }

/// `ScanReal` for any form of number. One beyond the range of double counts as none.
const char* ScanRealSlowly(const char* first, const char* last, double& value);

/// Reads the number that the text starts with, correctly rounded. Returns its end, or else null.
inline const char* ScanReal(const char* first, const char* last, double& value) {
  // Up to 15 digits are exact in a double, as is their divisor, so the division rounds just once.
  constexpr int kExactDigits = 15;
  static constexpr double kPowers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  if (first == last) return nullptr;
  const bool is_negative = *first == '-';
  const char* p = first + is_negative;
  uint64_t mantissa = 0;
  const auto take_digits = [&] {
    const char* const start = p;
    while (p != last && IsDigit(*p)) mantissa = mantissa * 10 + (*p++ - '0');
    return p - start;
  };
  const int64_t whole = take_digits();
  const int64_t decimals = p != last && *p == '.' ? (++p, take_digits()) : 0;
  if (whole == 0 || whole + decimals > kExactDigits || (p != last && (*p | 0x20) == 'e')) {
    return ScanRealSlowly(first, last, value);
  }
  const double magnitude = static_cast<double>(static_cast<int64_t>(mantissa)) / kPowers[decimals];
  value = std::copysign(magnitude, 0.5 - is_negative);  // Signs are too random to branch on.
  return p;
}

/// The same for a whole number, which may be written as `3.0` or `1e3` if a double holds it
/// exactly.
inline const char* ScanInteger(const char* first, const char* last, int64_t& value) {
  if (last - first > 1 && *first == '+' && IsDigit(first[1])) ++first;
  const auto [stop, fault] = std::from_chars(first, last, value);
  if (fault == std::errc() && (stop == last || (*stop != '.' && (*stop | 0x20) != 'e'))) {
    return stop;
  }
  double real = 0;
  const char* const end = ScanReal(first, last, real);
  if (end == nullptr || real != std::trunc(real) || std::abs(real) >= 0x1p53) return nullptr;
  value = static_cast<int64_t>(real);
  return end;
}

/// The same for any element type. A number that `T` cannot hold counts as none.
template <typename T>
const char* ScanNumber(const char* first, const char* last, T& value) {
  if constexpr (std::is_integral_v<T>) {
    int64_t wide = 0;
    const char* const end = ScanInteger(first, last, wide);
    value = static_cast<T>(wide);
    return value == wide ? end : nullptr;
  } else {
    double wide = 0;
    const char* const end = ScanReal(first, last, wide);
    value = Convert<T>(wide);
    return std::isinf(static_cast<Widened<T>>(value)) && !std::isinf(wide) ? nullptr : end;
  }
}

/// Whether all of `text` is one number that `T` can hold.
template <typename T>
bool ParseNumber(std::string_view text, T& value) {
  const char* const last = text.data() + text.size();
  return !text.empty() && ScanNumber(text.data(), last, value) == last;
}

/// Whether all of `text` is written as a number, however large.
bool IsNumber(std::string_view text);

/// Why `ParseNumber` refuses `text`, as the end of a sentence about it.
std::string WhyRefused(std::string_view text, DType dtype);

}  // namespace plait::io
