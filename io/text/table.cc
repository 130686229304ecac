#include "io/text/table.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "engine/wait_hooks.h"

namespace plait::io {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostHeadings = 32;
constexpr int64_t kLongestLine = int64_t{256} << 20;
constexpr size_t kBlocksBetweenPolls = 64;

/// In a directory, names that start with a dot or an underscore are left out, as Hadoop does.
std::vector<std::string> FilesAt(const std::string& path) {
  std::error_code fault;
  if (!fs::is_directory(path, fault)) return {path};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, fault)) {
    const char initial = entry.path().filename().native().front();
    if (initial != '.' && initial != '_') files.push_back(entry.path());
  }
  PLAIT_CHECK(!fault, "cannot read '", path, "': ", fault.message());
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace

Table::Table(std::string path, std::unique_ptr<const Format> format, int64_t block_size)
    : path_(std::move(path)), format_(std::move(format)), block_size_(block_size) {
  for (std::string& file : FilesAt(path_)) {
    Index(sources_.emplace_back(Source{TextFile(std::move(file)), {}}));
  }
  PLAIT_CHECK(size_ > 0, "'", path_, "' has no rows of numbers");
  Excerpt first;
  Read(0, 1, first);
  format_->Parse(first.rows, format_->NewArrays(1));
}

void Table::Read(int64_t first, int64_t count, Excerpt& excerpt) {
  const auto is_before = [](int64_t row, const Place& place) { return row < place.row; };
  for (const int64_t last = first + count; first < last;) {
    const auto next = std::upper_bound(places_.begin(), places_.end(), first, is_before);
    const Place& place = next[-1];
    const int64_t end = next == places_.end() ? size_ : next->row;
    if (held_place_ != &place) {
      std::shared_ptr<const Block> block = Load(place);
      if (block->rows.size() != place.headings + (end - place.row)) {
        place.source->file.FailAsChanged();
      }
      held_ = std::move(block);
      held_place_ = &place;
    }
    const Row* const rows = &held_->rows[place.headings + (first - place.row)];
    const int64_t taken = std::min(last, end) - first;
    excerpt.rows.insert(excerpt.rows.end(), rows, rows + taken);
    excerpt.texts.push_back(held_);
    first += taken;
  }
}

void Table::Index(Source& source) {
  const HostWait wait;
  const int64_t first_row = size_;
  Excerpt headings;
  for (Place place{&source, 0, 1, size_, 0}; place.offset < source.file.size();) {
    const std::shared_ptr<const Block> block = Load(place);
    for (const Row& row : block->rows) {
      if (size_ == first_row) {
        if (headings.rows.size() < kMostHeadings && format_->MayBeHeading(row.text)) {
          headings.rows.push_back(row);
          headings.texts.push_back(block);
          ++place.headings;
          continue;
        }
        source.dialect = format_->Settle(headings.rows, row);
      }
      format_->Study(row.text, source.dialect);
      ++size_;
    }
    if (size_ > place.row) places_.push_back(place);
    if (places_.size() % kBlocksBetweenPolls == 0) wait.Poll();
    const auto length = static_cast<int64_t>(block->text.size());
    place = {&source, place.offset + length, place.line + block->lines, size_, 0};
  }
  if (size_ == first_row && !headings.rows.empty()) {
    format_->Settle(headings.rows, headings.rows.back());  // They may all be damaged rows.
  }
}

std::shared_ptr<const Table::Block> Table::Load(const Place& place) const {
  const TextFile& file = place.source->file;
  auto block = std::make_shared<Block>();
  for (int64_t count = block_size_; block->text.empty(); count *= 2) {
    if (count > kLongestLine) Row{{}, place.line, place.source}.Fail("it is over 256 MiB long");
    block->text = file.Read(place.offset, count);
    if (place.offset + count < file.size()) block->text.resize(block->text.rfind('\n') + 1);
  }
  for (std::string_view rest = block->text; !rest.empty(); ++block->lines) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    line = line.substr(0, line.find_last_not_of("\r \x1A") + 1);  // DOS ends files with 1A.
    if (format_->IsBlank(line)) continue;
    block->rows.push_back({line, place.line + block->lines, place.source});
  }
  return block;
}

}  // namespace plait::io
