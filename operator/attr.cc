#include "operator/attr.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/text.h"
#include "operator/booleans.h"
#include "operator/reals.h"

namespace plait {
namespace {

template <typename T>
bool ParseNumber(std::string_view text, T& value) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

template <typename Tuple>
bool ParseTuple(std::string_view text, Tuple& value) {
  value.clear();
  text = Trim(text);
  if (text == "None") return true;
  if (text.empty()) return false;
  if ((text.front() == '(' && text.back() == ')') || (text.front() == '[' && text.back() == ']')) {
    text = Trim(text.substr(1, text.size() - 2));
  }
  while (!text.empty()) {
    const size_t comma = std::min(text.find(','), text.size());
    value.push_back({});
    if (!ParseAttr(text.substr(0, comma), value.back())) return false;
    text = Trim(text.substr(std::min(comma + 1, text.size())));
  }
  return true;
}

template <typename Tuple>
std::string FormatTuple(const Tuple& value) {
  std::string items;
  for (const auto item : value) items += (items.empty() ? "" : ", ") + FormatAttr(item);
  return StrCat("(", items, value.size() == 1 ? ",)" : ")");
}

}  // namespace

bool IsHiddenKey(std::string_view key) {
  return key.size() > 4 && key.substr(0, 2) == "__" && key.substr(key.size() - 2) == "__";
}

bool ParseAttr(std::string_view text, bool& value) {
  std::string word(Trim(text));
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  value = word == "true" || word == "1";
  return value || word == "false" || word == "0";
}

bool ParseAttr(std::string_view text, int64_t& value) {
  text = Trim(text);
  if (!text.empty() && text.back() == 'L') text.remove_suffix(1);  // Written by Python 2.
  return ParseNumber(text, value);
}

bool ParseAttr(std::string_view text, double& value) { return ParseNumber(Trim(text), value); }

bool ParseAttr(std::string_view text, Scalar& value) {
  if (int64_t integer = 0; ParseAttr(text, integer)) {
    value = text == "-0" ? Scalar(-0.0) : Scalar::Integer(integer);
  } else if (double real = 0; ParseAttr(text, real)) {
    value = real;
  } else if (bool truth = false; ParseAttr(text, truth)) {
    value = Scalar::Integer(truth ? 1 : 0);
  } else {
    return false;
  }
  return true;
}

bool ParseAttr(std::string_view text, Ints& value) { return ParseTuple(text, value); }
bool ParseAttr(std::string_view text, Reals& value) { return ParseTuple(text, value); }
bool ParseAttr(std::string_view text, Booleans& value) { return ParseTuple(text, value); }

bool ParseAttr(std::string_view text, DType& value) {
  value = DTypeFromName(text).value_or(DType::kUnknown);
  return value != DType::kUnknown;
}

bool ParseAttr(std::string_view text, std::string& value) {
  value = text;
  return true;
}

std::string FormatAttr(bool value) { return value ? "True" : "False"; }
std::string FormatAttr(int64_t value) { return std::to_string(value); }
std::string FormatAttr(const Ints& value) { return StrCat(value); }
std::string FormatAttr(DType value) { return StrCat(value); }

std::string FormatAttr(double value) {
  char text[32];
  return {text, std::to_chars(std::begin(text), std::end(text), value).ptr};
}

std::string FormatAttr(const Reals& value) { return FormatTuple(value); }
std::string FormatAttr(const Booleans& value) { return FormatTuple(value); }

std::string FormatAttr(const Scalar& value) {
  return value.is_integer() ? FormatAttr(value.As<int64_t>()) : FormatAttr(value.As<double>());
}

}  // namespace plait
