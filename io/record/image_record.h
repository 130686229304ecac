#pragma once

#include <cstdint>
#include <string_view>

namespace plait::io {

/// A record that holds labels and an image. It points into the record's bytes.
class ImageRecord {
 public:
  /// Fails if the record is too short for its header and labels.
  explicit ImageRecord(std::string_view record);

  uint64_t id() const { return id_; }
  uint64_t id2() const { return id2_; }
  /// Whether the labels follow the header. Otherwise there is one, inside it.
  bool has_label_list() const { return has_label_list_; }
  int64_t label_count() const { return static_cast<int64_t>(labels_.size() / sizeof(float)); }
  /// Writes all `label_count()` labels.
  void CopyLabels(float* target) const;
  /// The encoded image, or whatever else was packed.
  std::string_view image() const { return image_; }

 private:
  uint64_t id_;
  uint64_t id2_;
  bool has_label_list_;
  std::string_view labels_;
  std::string_view image_;
};

}  // namespace plait::io
