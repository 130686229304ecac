#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace plait::io {

/// A text file, seen as characters of one byte in lines that end with LF.
///
/// A byte-order mark is left out. A CR that ends a line alone reads as LF. In UTF-16, a character
/// beyond ASCII reads as the first byte of its UTF-8 form. No file stays open between reads.
class TextFile {
 public:
  /// Fails unless `path` is a regular file that starts as text does.
  explicit TextFile(std::string path);

  const std::string& path() const { return path_; }
  /// The number of characters.
  int64_t size() const { return size_; }

  /// Up to `count` characters from number `first`.
  std::string Read(int64_t first, int64_t count) const;

  [[noreturn]] void FailAsChanged() const;

 private:
  enum class Encoding : uint8_t { kBytes, kUtf16Little, kUtf16Big };

  int64_t bytes_each() const { return encoding_ == Encoding::kBytes ? 1 : 2; }

  const std::string path_;
  /// The working directory may change.
  std::filesystem::path absolute_;
  Encoding encoding_ = Encoding::kBytes;
  int64_t mark_bytes_ = 0;
  int64_t size_ = 0;
};

}  // namespace plait::io
