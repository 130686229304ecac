#include "io/record/reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/file_kind.h"
#include "io/record/format.h"

namespace plait::io {

using namespace record_format;  // NOLINT(google-build-using-namespace)

RecordReader::RecordReader(std::string path)
    // Without O_NONBLOCK, opening a pipe would wait for its writer.
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  PLAIT_CHECK(descriptor_ >= 0, "cannot read '", path_, "': ", std::strerror(errno));
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    Fail("cannot read '", path_, "': it is ",
         S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
  }
  size_ = status.st_size;
}

RecordReader::~RecordReader() { close(descriptor_); }

int64_t RecordReader::Read(int64_t offset, std::string& record, int64_t number) const {
  try {
    return Walk(offset, &record);
  } catch (const Error& error) {
    Fail(Blame(offset, number), error.what());
  }
}

int64_t RecordReader::Skip(int64_t offset, int64_t number) const {
  try {
    return Walk(offset, nullptr);
  } catch (const Error& error) {
    Fail(Blame(offset, number), error.what());
  }
}

std::vector<int64_t> RecordReader::Scan() const {
  std::vector<int64_t> offsets;
  for (int64_t offset = 0, number = 0; offset < size_; offset = Skip(offset, number++)) {
    offsets.push_back(offset);
  }
  return offsets;
}

std::string RecordReader::Blame(int64_t offset, int64_t number) const {
  const std::string record = number == kUnknown ? "the record" : StrCat("record ", number);
  return StrCat("'", path_, "', ", record, " at byte ", offset, ": ");
}

int64_t RecordReader::Walk(int64_t offset, std::string* record) const {
  PLAIT_CHECK(offset >= 0 && offset < size_, "it is outside the file, which has ", size_, " bytes");
  int64_t joined = 0;
  for (bool is_first = true;; is_first = false) {
    PartHeader header{kMagic, 0};
    ReadBytes(offset, &header, std::min(kHeaderBytes, size_ - offset));
    if (header.magic != kMagic && offset == 0) FailAsAnotherFormat();
    PLAIT_CHECK(header.magic == kMagic, "there is no magic number at byte ", offset,
                ", so the file is damaged", is_first ? " or the index is that of another" : "");
    RequireBytesUpTo(offset + kHeaderBytes);
    const uint32_t role = header.role();
    PLAIT_CHECK(is_first ? role == kWhole || role == kFirst : role == kMiddle || role == kLast,
                "the part at byte ", offset, " has the flag ", role, ", so it cannot ",
                is_first ? "start" : "continue", " a record");
    const int64_t next = offset + kHeaderBytes + Padded(header.length());
    RequireBytesUpTo(next);

    const bool is_last = role == kWhole || role == kLast;
    if (record != nullptr) {
      // Resizing without clearing first spares a reused string from being zeroed.
      record->resize(joined + header.length());
      ReadBytes(offset + kHeaderBytes, record->data() + joined, header.length());
      if (!is_last) record->append(reinterpret_cast<const char*>(&kMagic), sizeof(kMagic));
      joined = static_cast<int64_t>(record->size());
    }
    if (is_last) return next;
    offset = next;
  }
}

void RecordReader::ReadBytes(int64_t offset, void* target, int64_t count) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(target) + done, count - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    PLAIT_CHECK(got >= 0, "cannot read it: ", std::strerror(errno));
    PLAIT_CHECK(got > 0, "the file has shrunk since it was opened");
    done += got;
  }
}

void RecordReader::RequireBytesUpTo(int64_t end) const {
  PLAIT_CHECK(end <= size_, "the file is cut off after ", size_,
              " bytes, where the record needs at least ", end);
}

void RecordReader::FailAsAnotherFormat() const {
  std::string start(std::min<size_t>(kTellingBytes, size_), '\0');
  ReadBytes(0, start.data(), static_cast<int64_t>(start.size()));
  const std::string_view kind = RecognizeFile(start);
  PLAIT_CHECK(kind.empty(), "this is not a RecordIO file, but ", kind);
  Fail("this is not a RecordIO file, as it does not start with the magic number");
}

}  // namespace plait::io
