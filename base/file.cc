#include "base/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

#include "base/error.h"

namespace plait {

namespace fs = std::filesystem;

std::ifstream OpenToRead(const std::string& path) {
  std::error_code ignored;
  PLAIT_CHECK(!fs::is_directory(path, ignored), "cannot read '", path, "': it is a directory");
  std::ifstream file(path, std::ios::binary);
  PLAIT_CHECK(file.is_open(), "cannot read '", path, "': ", std::strerror(errno));
  return file;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat existing {};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    file_ = std::fopen(path_.c_str(), "wbe");
  } else {
    target_ = exists ? fs::canonical(path_).string() : path_;
    temporary_ =
        fs::path(target_).replace_filename(StrCat(".plait-", std::random_device()(), ".tmp"));
    file_ = std::fopen(temporary_.c_str(), "wbxe");
    if (file_ != nullptr && exists) fchmod(fileno(file_), existing.st_mode & 0777);
  }
  Require(file_ != nullptr);
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::Write(const void* bytes, size_t count) {
  Require(count == 0 || std::fwrite(bytes, 1, count, file_) == count);
}

void AtomicFile::Commit() {
  Require(std::fflush(file_) == 0);
  Require(temporary_.empty() || fsync(fileno(file_)) == 0);
  Require(std::fclose(std::exchange(file_, nullptr)) == 0);
  Require(temporary_.empty() || std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
}

void AtomicFile::Require(bool succeeded) const {
  PLAIT_CHECK(succeeded, "cannot write '", path_, "': ", std::strerror(errno));
}

}  // namespace plait
