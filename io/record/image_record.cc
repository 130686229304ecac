#include "io/record/image_record.h"

#include <cstddef>
#include <cstring>

#include "base/error.h"

namespace plait::io {
namespace {

struct Header {
  uint32_t listed_labels;
  float label;
  uint64_t id;
  uint64_t id2;
};
static_assert(sizeof(Header) == 24);

}  // namespace

ImageRecord::ImageRecord(std::string_view record) {
  Header header{};
  PLAIT_CHECK(record.size() >= sizeof(header), "the record has ", record.size(),
              " bytes, too few for the header of an image record, which has ", sizeof(header));
  std::memcpy(&header, record.data(), sizeof(header));
  const std::string_view rest = record.substr(sizeof(header));
  const size_t list_bytes = header.listed_labels * sizeof(float);
  PLAIT_CHECK(list_bytes <= rest.size(), "the record's header announces ", header.listed_labels,
              " labels, but only ", rest.size(), " bytes follow it");
  id_ = header.id;
  id2_ = header.id2;
  has_label_list_ = list_bytes != 0;
  labels_ = has_label_list_ ? rest.substr(0, list_bytes)
                            : record.substr(offsetof(Header, label), sizeof(float));
  image_ = rest.substr(list_bytes);
}

void ImageRecord::CopyLabels(float* target) const {
  std::memcpy(target, labels_.data(), labels_.size());
}

}  // namespace plait::io
