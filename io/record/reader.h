#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace plait::io {

/// A RecordIO file, open for reading. It has no position, so any number of threads and forked
/// children may read at once.
///
/// A record is known by the offset of its first byte. Methods also take its `number`, from 0 and
/// only for messages. Those name the file, the record and the cause.
class RecordReader {
 public:
  static constexpr int64_t kUnknown = -1;

  explicit RecordReader(std::string path);
  ~RecordReader();
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;

  const std::string& path() const { return path_; }
  /// The file's bytes when it was opened, which is the offset after its last record.
  int64_t size() const { return size_; }

  /// Replaces `record` by the one at `offset`, and returns the offset of the next.
  int64_t Read(int64_t offset, std::string& record, int64_t number = kUnknown) const;
  /// Returns the offset of the next record, having read only this one's framing.
  int64_t Skip(int64_t offset, int64_t number = kUnknown) const;
  /// The offset of every record. Checks the framing of the whole file.
  std::vector<int64_t> Scan() const;

  /// How a message about a record starts: "'train.rec', record 3 at byte 4144: ".
  std::string Blame(int64_t offset, int64_t number = kUnknown) const;

 private:
  /// Follows a record's parts, and joins them in `record` unless that is null.
  int64_t Walk(int64_t offset, std::string* record) const;
  void ReadBytes(int64_t offset, void* target, int64_t count) const;
  void RequireBytesUpTo(int64_t end) const;
  [[noreturn]] void FailAsAnotherFormat() const;

  const std::string path_;
  int descriptor_;
  int64_t size_ = 0;
};

}  // namespace plait::io
