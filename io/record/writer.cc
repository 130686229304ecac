#include "io/record/writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "io/record/format.h"

namespace plait::io {
namespace {

using namespace record_format;  // NOLINT(google-build-using-namespace)

void AppendPart(Role role, std::string_view bytes, std::string& framed) {
  const PartHeader header{kMagic, role << kLengthBits | static_cast<uint32_t>(bytes.size())};
  framed.append(reinterpret_cast<const char*>(&header), sizeof(header)).append(bytes);
  framed.resize(Padded(static_cast<int64_t>(framed.size())));
}

void Frame(std::string_view record, std::string& framed) {
  framed.clear();
  size_t start = 0;
  for (size_t at = 0; at + sizeof(kMagic) <= record.size(); at += kAlignment) {
    if (std::memcmp(record.data() + at, &kMagic, sizeof(kMagic)) != 0) continue;
    AppendPart(start == 0 ? kFirst : kMiddle, record.substr(start, at - start), framed);
    start = at + sizeof(kMagic);
  }
  AppendPart(start == 0 ? kWhole : kLast, record.substr(start), framed);
}

}  // namespace

RecordWriter::RecordWriter(std::string path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)) {
  PLAIT_CHECK(descriptor_ >= 0, "cannot write '", path_, "': ", std::strerror(errno));
}

RecordWriter::~RecordWriter() {
  if (descriptor_ >= 0) close(descriptor_);
}

void RecordWriter::Write(std::string_view record) {
  PLAIT_CHECK(record.size() >> kLengthBits == 0, "cannot write '", path_, "': a record has ",
              record.size(), " bytes, and must have under 2^", kLengthBits);
  Frame(record, framed_);
  for (std::string_view rest = framed_; !rest.empty();) {
    const ssize_t written = write(descriptor_, rest.data(), rest.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) UndoAndFail();
    rest.remove_prefix(written);
  }
  size_ += static_cast<int64_t>(framed_.size());
}

void RecordWriter::Close() {
  PLAIT_CHECK(close(std::exchange(descriptor_, -1)) == 0, "cannot write '", path_,
              "': ", std::strerror(errno));
}

void RecordWriter::UndoAndFail() const {
  const char* cause = std::strerror(errno);
  const bool is_undone = ftruncate(descriptor_, size_) == 0;
  Fail("cannot write '", path_, "': ", cause, is_undone ? "" : "; its last record may be cut off");
}

}  // namespace plait::io
