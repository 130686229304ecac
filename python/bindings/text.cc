// The batches of CSV and LibSVM files.

#include "io/text/batches.h"
#include "io/text/csv.h"
#include "io/text/libsvm.h"
#include "python/bindings/bindings.h"

namespace plait::python {

void BindText(py::module_& module) {
  using io::Table;
  py::class_<Table, std::shared_ptr<Table>>(module, "Table")
      .def_static("csv",
                  [](std::string path, const Shape& shape, DType dtype, std::string shape_name,
                     const Table* companion) {
                    const io::Dialect dialect = companion ? companion->dialect() : io::Dialect();
                    return std::make_shared<Table>(
                        std::move(path),
                        io::CsvFormat(shape, dtype, std::move(shape_name), dialect));
                  })
      .def_static("libsvm", [](std::string path, int64_t width, DType dtype, std::string name) {
        return std::make_shared<Table>(std::move(path),
                                       io::LibSvmFormat(width, dtype, std::move(name)));
      });

  using io::TextBatches;
  py::class_<TextBatches>(module, "TextBatches")
      .def(py::init([](TextBatches::Tables tables, int64_t batch_size, bool round_batch,
                       int64_t num_parts, int64_t part_index, int depth) {
        const io::TextBatching batching{batch_size, round_batch, num_parts, part_index, depth};
        return std::make_unique<TextBatches>(std::move(tables), batching);
      }))
      .def("__len__", &TextBatches::size)
      .def("start_of", &TextBatches::StartOf)
      .def("take", [](TextBatches& batches, int64_t number) {
        std::vector<NDArray> arrays = batches.Take(number);
        for (const NDArray& array : arrays) array.WaitToRead();
        return arrays;
      });
}

}  // namespace plait::python
