#include "io/image_batches.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <string_view>
#include <utility>

#include "base/parallel.h"
#include "io/record/image_record.h"
#include "io/record/index.h"
#include "io/record/reader.h"

namespace plait::io {
namespace {

/// The records of some files, numbered one after another.
class RecordSet {
 public:
  RecordSet(const std::vector<std::string>& paths, const std::optional<std::string>& index_path) {
    PLAIT_CHECK(!index_path || paths.size() == 1,
                "path_imgidx goes with one file, but path_imgrec ", "names ", paths.size());
    for (const std::string& path : paths) {
      const RecordReader& file = files_.emplace_back(path);
      std::vector<int64_t> offsets = index_path ? ReadIndexOffsets(*index_path, file) : file.Scan();
      std::sort(offsets.begin(), offsets.end());
      firsts_.push_back(size());
      offsets_.insert(offsets_.end(), offsets.begin(), offsets.end());
    }
    PLAIT_CHECK(size() > 0, "'", index_path.value_or(StrJoin(paths, ";")), "' has no records");
  }

  int64_t size() const { return static_cast<int64_t>(offsets_.size()); }

  void Read(int64_t number, std::string& record) const {
    const size_t file = FileOf(number);
    files_[file].Read(offsets_[number], record, number - firsts_[file]);
  }

  std::string Blame(int64_t number) const {
    const size_t file = FileOf(number);
    return files_[file].Blame(offsets_[number], number - firsts_[file]);
  }

 private:
  size_t FileOf(int64_t number) const {
    return std::upper_bound(firsts_.begin(), firsts_.end(), number) - firsts_.begin() - 1;
  }

  std::deque<RecordReader> files_;
  std::vector<int64_t> firsts_;
  std::vector<int64_t> offsets_;
};

void CopyLabels(const ImageRecord& record, const std::optional<LabelTable>& table, int64_t width,
                float* labels) {
  if (!table) {
    PLAIT_CHECK(record.label_count() == width, "label_width is ", width, ", but the record has ",
                record.label_count());
    return record.CopyLabels(labels);
  }
  const auto found = std::lower_bound(table->ids.begin(), table->ids.end(), record.id());
  PLAIT_CHECK(found != table->ids.end() && *found == record.id(), "its id, ", record.id(),
              ", is not in '", table->path, "'");
  std::copy_n(table->labels.begin() + (found - table->ids.begin()) * width, width, labels);
}

}  // namespace

/// What the jobs share.
struct ImageBatches::Source {
  Source(Options given, Augmenter augmenter)
      : options(std::move(given)),
        augmenter(std::move(augmenter)),
        records(options.paths, options.index_path),
        epochs(records.size(), options.order),
        is_sound(records.size()) {}

  const Options options;
  const Augmenter augmenter;
  const RecordSet records;
  const Epochs epochs;
  /// For each record, whether its image has been decoded to the end.
  mutable std::vector<std::atomic<bool>> is_sound;
  /// The most bytes that a batch's records have had.
  mutable std::atomic<size_t> batch_bytes{0};
};

class ImageBatches::Job final : public BatchJob {
 public:
  Job(std::shared_ptr<const Source> source, int64_t batch)
      : source_(std::move(source)), batch_(batch), rows_(source_->epochs.batch_size()) {
    const Augmenter& augmenter = source_->augmenter;
    const int64_t width = source_->options.label_width;
    arrays = {NDArray::Empty(augmenter.BatchShape(rows_), augmenter.dtype()),
              NDArray::Empty(width == 1 ? Shape{rows_} : Shape{rows_, width}, DType::kFloat32)};
  }

  void Read() override {
    bytes_.reserve(source_->batch_bytes);
    std::string record;
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t number = source_->epochs.Record(batch_, row);
      source_->records.Read(number, record);
      entries_.push_back({number, bytes_.size(), record.size()});
      bytes_ += record;
    }
    source_->batch_bytes = std::max(source_->batch_bytes.load(), bytes_.size());
  }

  // Of several faults the first is reported, whichever thread comes upon its own first.
  void Fill() override {
    const std::string bytes = std::move(bytes_);
    std::vector<std::string> faults(rows_);
    ParallelFor(rows_, [&](int64_t row) {
      const auto [number, offset, size] = entries_[row];
      try {
        FillRow(row, number, ImageRecord(std::string_view(bytes).substr(offset, size)));
      } catch (const Error& error) {
        faults[row] = source_->records.Blame(number) + error.what();
      }
    });
    for (const std::string& fault : faults) PLAIT_CHECK(fault.empty(), fault);
  }

 private:
  struct Entry {
    int64_t number;
    size_t offset;
    size_t size;
  };

  void FillRow(int64_t row, int64_t number, const ImageRecord& record) const {
    const Options& options = source_->options;
    float* labels = arrays[1].tensor().data<float>() + row * options.label_width;
    CopyLabels(record, options.label_table, options.label_width, labels);

    const Draws draws({options.augmentation_seed, source_->epochs.EpochOf(batch_), number});
    std::byte* example = arrays[0].tensor().bytes() + row * (arrays[0].nbytes() / rows_);
    source_->augmenter.Make(record.image(), source_->is_sound[number], draws, example);
    source_->is_sound[number] = true;
  }

  const std::shared_ptr<const Source> source_;
  const int64_t batch_;
  const int64_t rows_;
  std::string bytes_;
  std::vector<Entry> entries_;
};

ImageBatches::ImageBatches(Options options, Augmenter augmenter)
    : source_(std::make_shared<Source>(std::move(options), std::move(augmenter))),
      ahead_(source_->options.batches_ahead,
             [this](int64_t batch) { return std::make_shared<Job>(source_, batch); }) {}

int64_t ImageBatches::record_count() const { return source_->records.size(); }
const Epochs& ImageBatches::epochs() const { return source_->epochs; }

}  // namespace plait::io
