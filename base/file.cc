#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <unordered_set>
#include <utility>

#include "base/error.h"

namespace plait {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kTemporaryStart = ".plait-";
constexpr std::string_view kTemporaryEnd = ".tmp";

const fs::file_time_type process_start = fs::file_time_type::clock::now();

fs::path FolderOf(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

/// Removes the temporary files that killed processes left in a folder.
///
/// A living writer holds a lock on its file. The test of age covers the moment before it takes the
/// lock, and file systems whose locks do not reach other machines.
void RemoveAbandoned(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    const bool is_temporary = path.extension() == kTemporaryEnd &&
                              path.filename().string().rfind(kTemporaryStart, 0) == 0;
    if (!is_temporary || entry->last_write_time(error) >= process_start) continue;
    const int file = open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) continue;
    if (flock(file, LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
    close(file);
  }
}

/// Makes a rename last through a loss of power, where the folder allows that.
bool Sync(const fs::path& folder) {
  const int file = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (file < 0) return true;
  const bool succeeded = fsync(file) == 0 || errno == EINVAL || errno == ENOTSUP;
  close(file);
  return succeeded;
}

}  // namespace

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
    const fs::path folder = FolderOf(target_);
    // Only once, or filling a folder with files would take quadratic time.
    thread_local std::unordered_set<std::string> cleared;
    if (cleared.insert(folder).second) RemoveAbandoned(folder);
    temporary_ = folder / StrCat(kTemporaryStart, std::random_device()(), kTemporaryEnd);
    file_ = std::fopen(temporary_.c_str(), "wbxe");
    if (file_ != nullptr) flock(fileno(file_), LOCK_EX | LOCK_NB);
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
  if (!temporary_.empty()) {  // Closing comes last, as it ends the lock.
    Require(fsync(fileno(file_)) == 0);
    Require(std::rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
    Require(Sync(FolderOf(target_)));
  }
  Require(std::fclose(std::exchange(file_, nullptr)) == 0);
}

void AtomicFile::Require(bool succeeded) const {
  PLAIT_CHECK(succeeded, "cannot write '", path_, "': ", std::strerror(errno));
}

}  // namespace plait
