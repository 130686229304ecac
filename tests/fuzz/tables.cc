// Any bytes either read as a CSV or LibSVM file or raise an `Error`, and the size of the blocks
// changes neither. scripts/fuzz builds and runs this.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "io/text/csv.h"
#include "io/text/libsvm.h"
#include "io/text/table.h"

namespace {

using plait::DType;

/// The bytes of the arrays, or else the message. `choice` picks the format, width and dtype.
std::string Outcome(const std::string& path, uint8_t choice, int64_t block_size) {
  constexpr DType kDTypes[] = {DType::kFloat32, DType::kFloat16, DType::kInt64, DType::kUint8};
  const int64_t width = 1 + (choice >> 1 & 3);
  const DType dtype = kDTypes[choice >> 3 & 3];
  try {
    plait::io::Table table(path,
                           choice & 1 ? plait::io::LibSvmFormat(width, dtype, "it")
                                      : plait::io::CsvFormat({width}, dtype, "it"),
                           block_size);
    plait::io::Excerpt excerpt;
    table.Read(0, table.size(), excerpt);
    const std::vector<plait::NDArray> arrays = table.format().NewArrays(table.size());
    table.format().Parse(excerpt.rows, arrays);
    std::string bytes;
    for (const plait::NDArray& array : arrays) {
      bytes.append(array.tensor().data<char>(), array.nbytes());
    }
    return bytes;
  } catch (const plait::Error& error) {  // A refusal is a right answer.
    return error.what();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const int file = memfd_create("table", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (size == 0) return 0;
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes + 1, size - 1, 0) < 0) std::abort();
  const int64_t small = 1 + size / 4;
  if (Outcome(path, bytes[0], small) != Outcome(path, bytes[0], 1 << 16)) std::abort();
  return 0;
}
