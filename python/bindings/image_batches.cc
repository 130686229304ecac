// What is behind `ImageRecordIter`.

#include "io/image_batches.h"

#include "python/bindings/bindings.h"

namespace plait::python {
namespace {

using io::ImageBatches;

template <typename T>
std::vector<T> Items(const py::bytes& packed) {
  const std::string_view bytes = packed;
  std::vector<T> items(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T));
  return items;
}

/// A list's path, its ids and its labels.
using PackedTable = std::tuple<std::string, py::bytes, py::bytes>;

io::LabelTable Unpack(const PackedTable& table) {
  const auto& [path, ids, labels] = table;
  return {path, Items<uint64_t>(ids), Items<float>(labels)};
}

std::unique_ptr<ImageBatches> Open(std::vector<std::string> paths,
                                   std::optional<std::string> index_path, int64_t label_width,
                                   const std::optional<PackedTable>& label_table,
                                   const io::Epochs::Options& order, int64_t augmentation_seed,
                                   int batches_ahead, const io::Augmenter& augmenter) {
  ImageBatches::Options options{std::move(paths),
                                std::move(index_path),
                                label_width,
                                label_table ? std::optional(Unpack(*label_table)) : std::nullopt,
                                order,
                                augmentation_seed,
                                batches_ahead};
  const py::gil_scoped_release unlocked;
  return std::make_unique<ImageBatches>(std::move(options), augmenter);
}

/// The arrays, the count of filler rows, and each row's record.
py::tuple Take(ImageBatches& batches, int64_t batch) {
  const io::Epochs& epochs = batches.epochs();
  std::vector<int64_t> records(epochs.batch_size());
  for (int64_t row = 0; row < epochs.batch_size(); ++row) records[row] = epochs.Record(batch, row);
  return py::make_tuple(batches.Take(batch), epochs.Pad(batch), records);
}

}  // namespace

void BindImageBatches(py::module_& module) {
  py::class_<io::Epochs::Options>(module, "EpochOptions")
      .def(py::init<int64_t, int64_t, int64_t, bool, bool, int64_t>());
  py::class_<io::Augmenter>(module, "Augmenter")
      .def(py::init([](const py::dict& options, const Shape& shape, DType dtype,
                       const py::bytes& mean_image) {
        return io::Augmenter(io::AugmentOptions::Parse(ToAttrs(options)), shape, dtype,
                             Items<float>(mean_image));
      }));
  py::class_<ImageBatches>(module, "ImageBatches")
      .def(py::init(&Open))
      .def_property_readonly("records", &ImageBatches::record_count)
      .def_property_readonly("per_epoch",
                             [](const ImageBatches& self) { return self.epochs().batches(); })
      .def("take", Take);
}

}  // namespace plait::python
