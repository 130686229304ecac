#pragma once

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>
#include <string_view>

namespace plait {

/// Opens a file to read bytes from. Fails with its name and the reason.
std::ifstream OpenToRead(const std::string& path);

/// Writes a file so that it is, at every moment, either what it was or complete.
///
/// The bytes go to a temporary file beside it, which `Commit` syncs and renames. A link is
/// followed, and permissions are kept. A pipe or a device is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  /// Without `Commit`, leaves no trace.
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void Write(const void* bytes, size_t count);
  void Write(std::string_view text) { Write(text.data(), text.size()); }
  void Commit();

 private:
  void Require(bool succeeded) const;

  const std::string path_;
  std::string target_;
  std::string temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace plait
