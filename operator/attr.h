#pragma once

// Attribute values and their text forms. Attributes are strings in graphs and in calls, and are
// parsed once for each node.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/dtype.h"
#include "base/shape.h"

namespace plait {

using Attrs = std::map<std::string, std::string>;

/// Whether a key has the form `__x__`. Those describe a node and never reach an operator.
bool IsHiddenKey(std::string_view key);

/// A number that keeps every digit of an int64.
class Scalar {
 public:
  Scalar(double real = 0) : real_(real) {}
  static Scalar Integer(int64_t integer) {
    Scalar scalar(static_cast<double>(integer));
    scalar.integer_ = integer;
    return scalar;
  }

  template <typename T>
  T As() const {
    return integer_ ? Convert<T>(*integer_) : Convert<T>(real_);
  }
  bool is_integer() const { return integer_.has_value(); }

 private:
  double real_;
  std::optional<int64_t> integer_;
};

// Each returns false on text that is not a value of the type.
bool ParseAttr(std::string_view text, bool& value);
bool ParseAttr(std::string_view text, int64_t& value);
bool ParseAttr(std::string_view text, double& value);
bool ParseAttr(std::string_view text, Scalar& value);
bool ParseAttr(std::string_view text, Ints& value);
bool ParseAttr(std::string_view text, DType& value);
bool ParseAttr(std::string_view text, std::string& value);

template <typename T>
bool ParseAttr(std::string_view text, std::optional<T>& value) {
  value.reset();
  return text == "None" || ParseAttr(text, value.emplace());
}

// Each gives text that parses back to the same value.
std::string FormatAttr(bool value);
std::string FormatAttr(int64_t value);
std::string FormatAttr(double value);
std::string FormatAttr(const Scalar& value);
std::string FormatAttr(const Ints& value);
std::string FormatAttr(DType value);
inline std::string FormatAttr(int value) { return FormatAttr(int64_t{value}); }
inline std::string FormatAttr(const std::string& value) { return value; }

template <typename T>
std::string FormatAttr(const std::optional<T>& value) {
  return value ? FormatAttr(*value) : "None";
}

}  // namespace plait
