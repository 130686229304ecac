#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plait::io {

/// Writes a RecordIO file in place. Nothing is held back, so the file is whole after each record,
/// and a forked child has nothing to write a second time.
class RecordWriter {
 public:
  /// Creates the file, or empties it.
  explicit RecordWriter(std::string path);
  ~RecordWriter();
  RecordWriter(const RecordWriter&) = delete;
  RecordWriter& operator=(const RecordWriter&) = delete;

  /// The bytes written so far, which is the offset of the next record.
  int64_t size() const { return size_; }

  /// Appends a record of under 2^29 bytes. If that fails, the file stays as it was.
  void Write(std::string_view record);
  /// Reports the faults that some file systems keep until then.
  void Close();

 private:
  [[noreturn]] void UndoAndFail() const;

  const std::string path_;
  int descriptor_;
  int64_t size_ = 0;
  std::string framed_;
};

}  // namespace plait::io
