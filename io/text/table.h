#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "io/text/format.h"

namespace plait::io {

/// Some rows of a table, with the text that they point into.
struct Excerpt {
  std::vector<Row> rows;
  std::vector<std::shared_ptr<const void>> texts;
};

/// The rows of a text file, or of a directory's files in the order of their names.
///
/// It reads everything once, to count the rows and to note where each block of lines starts. After
/// that it holds one block at a time.
class Table {
 public:
  static constexpr int64_t kBlockSize = 256 << 10;

  /// Fails if there are no rows, or if the first is damaged.
  Table(std::string path, std::unique_ptr<const Format> format, int64_t block_size = kBlockSize);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  const std::string& path() const { return path_; }
  const Format& format() const { return *format_; }
  int64_t size() const { return size_; }
  /// That of the first file with rows.
  const Dialect& dialect() const { return places_.front().source->dialect; }

  /// Adds `count` rows from number `first` to `excerpt`. One thread at a time may call this.
  void Read(int64_t first, int64_t count, Excerpt& excerpt);

 private:
  /// Where a block starts.
  struct Place {
    const Source* source;
    int64_t offset;
    int64_t line;
    /// The number of its first row, and how many headings come before that.
    int64_t row;
    size_t headings;
  };

  /// Whole lines.
  struct Block {
    std::string text;
    int64_t lines = 0;
    std::vector<Row> rows;
  };

  void Index(Source& source);
  std::shared_ptr<const Block> Load(const Place& place) const;

  const std::string path_;
  const std::unique_ptr<const Format> format_;
  const int64_t block_size_;
  std::deque<Source> sources_;
  /// Those of the blocks with rows.
  std::vector<Place> places_;
  int64_t size_ = 0;

  std::shared_ptr<const Block> held_;
  const Place* held_place_ = nullptr;
};

}  // namespace plait::io
