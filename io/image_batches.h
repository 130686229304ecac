#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/augment/augmenter.h"
#include "io/epochs.h"
#include "io/read_ahead.h"

namespace plait::io {

/// Labels that replace those in the records.
struct LabelTable {
  /// The file that they come from, for messages.
  std::string path;
  /// In rising order.
  std::vector<uint64_t> ids;
  /// One row for each id.
  std::vector<float> labels;
};

/// Batches of augmented images and their labels, from RecordIO files.
class ImageBatches {
 public:
  struct Options {
    std::vector<std::string> paths;
    /// The index of the one file. Without it, the files are scanned for their records.
    std::optional<std::string> index_path;
    int64_t label_width;
    std::optional<LabelTable> label_table;
    Epochs::Options order;
    int64_t augmentation_seed;
    int batches_ahead;
  };

  ImageBatches(Options options, Augmenter augmenter);

  int64_t record_count() const;
  const Epochs& epochs() const;

  /// The images and the labels of a batch, without waiting for their values.
  std::vector<NDArray> Take(int64_t batch) { return ahead_.Take(batch); }

 private:
  struct Source;
  class Job;

  const std::shared_ptr<const Source> source_;
  ReadAhead ahead_;
};

}  // namespace plait::io
