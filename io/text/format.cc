#include "io/text/format.h"

#include <algorithm>

#include "io/text/number.h"

namespace plait::io {
namespace {

constexpr std::string_view kValueWords[] = {"false", "n/a", "na", "nil", "none", "null", "true"};

/// Beyond ASCII this goes by UTF-8's first bytes, of which three begin signs such as the minus.
bool IsLetter(char c) {
  const auto byte = static_cast<uint8_t>(c);
  return ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ||
         (byte > 0xC2 && byte != 0xE2 && byte != 0xEF);
}

bool IsWord(std::string_view token) {
  const auto start =
      std::find_if(token.begin(), token.end(), [](char c) { return IsLetter(c) || IsDigit(c); });
  if (start == token.end() || IsDigit(*start) || IsNumber(token)) return false;
  if (token.front() == '#' && (token.back() == '!' || token.back() == '?')) return false;  // #REF!
  std::string word(start, token.end());
  for (char& c : word) c |= 0x20;
  return std::count(std::begin(kValueWords), std::end(kValueWords), word) == 0;
}

}  // namespace

bool HasWords(std::string_view text) {
  for (size_t first = 0, last = 0; first < text.size(); first = last + 1) {
    last = std::min(text.find_first_of(",;\t| \"", first), text.size());
    if (IsWord(text.substr(first, last - first))) return true;
  }
  return false;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMost = 40;
  std::string shown(text.substr(0, kMost));
  std::replace_if(
      shown.begin(), shown.end(), [](uint8_t byte) { return byte < ' ' && byte != '\t'; }, '?');
  return "'" + shown + (text.size() > kMost ? "...'" : "'");
}

}  // namespace plait::io
