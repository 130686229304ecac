// RecordIO files, and decoding, resizing and encoding the images in them.

#include "io/image/decode.h"
#include "io/image/encode.h"
#include "io/image/resize.h"
#include "io/record/image_record.h"
#include "io/record/index.h"
#include "io/record/reader.h"
#include "io/record/writer.h"
#include "python/bindings/bindings.h"

namespace plait::python {
namespace {

using io::RecordReader;
using io::RecordWriter;

/// The record, and the offset of the next.
py::tuple ReadRecord(const RecordReader& reader, int64_t offset, int64_t number) {
  std::string record;
  const int64_t next = [&] {
    const py::gil_scoped_release unlocked;
    return reader.Read(offset, record, number);
  }();
  return py::make_tuple(py::bytes(record), next);
}

/// The key, the offset and the line of each entry.
py::list ReadIndex(const RecordReader& reader, const std::string& path) {
  py::list entries;
  io::ReadIndex(path, reader, [&](const io::IndexEntry& entry) {
    entries.append(py::make_tuple(py::bytes(entry.key), entry.offset, entry.line));
  });
  return entries;
}

/// Whether the labels are a list, the labels, both ids and the image.
py::tuple ParseImageRecord(const py::bytes& bytes) {
  const io::ImageRecord record{std::string_view(bytes)};
  std::vector<float> labels(record.label_count());
  record.CopyLabels(labels.data());
  return py::make_tuple(record.has_label_list(), labels, record.id(), record.id2(),
                        py::bytes(record.image()));
}

/// The pixels, and their shape: height, width and channels.
py::tuple DecodeImage(const py::bytes& file, int channels, bool upright) {
  const io::Image image = [&, bytes = std::string_view(file)] {
    const py::gil_scoped_release unlocked;
    return io::DecodeImage(bytes, {channels, upright});
  }();
  const auto* pixels = reinterpret_cast<const char*>(image.row(0));
  return py::make_tuple(py::bytes(pixels, image.pixel_count() * image.channels()),
                        py::make_tuple(image.height(), image.width(), image.channels()));
}

template <typename Option>
auto Encoder(std::string (*encode)(const io::Pixels&, Option)) {
  return [encode](const py::bytes& bytes, const Shape& shape, Option option) {
    const std::string_view view(bytes);
    PLAIT_CHECK(shape.rank() == 3 && shape.size() == static_cast<int64_t>(view.size()), "got ",
                view.size(), " bytes for an image of shape ", shape);
    const io::Pixels pixels{reinterpret_cast<const uint8_t*>(view.data()), shape[0], shape[1],
                            static_cast<int>(shape[2])};
    return py::bytes([&] {
      const py::gil_scoped_release unlocked;
      return encode(pixels, option);
    }());
  };
}

}  // namespace

void BindRecords(py::module_& module) {
  py::class_<RecordReader>(module, "RecordReader")
      .def(py::init<std::string>())
      .def_property_readonly("size", &RecordReader::size)
      .def("read", ReadRecord)
      .def("scan", &RecordReader::Scan, py::call_guard<py::gil_scoped_release>())
      .def("read_index", ReadIndex);
  py::class_<RecordWriter>(module, "RecordWriter")
      .def(py::init<std::string>())
      .def_property_readonly("size", &RecordWriter::size)
      .def("write", &RecordWriter::Write)
      .def("close", &RecordWriter::Close);
  module.def("parse_image_record", ParseImageRecord);
  module.def("decode_image", DecodeImage);
  module.def("resize_image", [](const NDArray& image, int64_t width, int64_t height, int filter) {
    return io::Resize(image, {width, height}, static_cast<io::Filter>(filter));
  });
  module.def("encode_jpeg", Encoder(io::EncodeJpeg));
  module.def("encode_png", Encoder(io::EncodePng));
}

}  // namespace plait::python
