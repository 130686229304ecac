// Any bytes either read as records and as an index or raise an `Error`, and come back unchanged
// from a record that holds them. scripts/fuzz builds and runs this.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/warning.h"
#include "io/record/image_record.h"
#include "io/record/index.h"
#include "io/record/reader.h"
#include "io/record/writer.h"
#include "tests/fuzz/refusal.h"

namespace {

using namespace plait::io;  // NOLINT(google-build-using-namespace)

std::string PathInMemory(int descriptor) { return plait::StrCat("/proc/self/fd/", descriptor); }

using plait::MayRefuse;

void Require(bool condition) {
  if (!condition) std::abort();
}

void ReadImageRecord(const RecordReader& reader, int64_t offset) {
  std::string bytes;
  reader.Read(offset, bytes);
  const ImageRecord record(bytes);
  std::vector<float> labels(record.label_count());
  record.CopyLabels(labels.data());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  static const int input = memfd_create("input", 0);
  static const std::string written = PathInMemory(memfd_create("written", 0));
  plait::SetWarningHandler([](const std::string& /*message*/) {});
  Require(ftruncate(input, 0) == 0 && pwrite(input, bytes, size, 0) == static_cast<ssize_t>(size));

  const RecordReader reader(PathInMemory(input));
  MayRefuse([&] { ReadImageRecord(reader, 0); });
  MayRefuse([&] {
    for (const int64_t offset : reader.Scan()) ReadImageRecord(reader, offset);
  });
  MayRefuse([&] {
    for (const int64_t offset : ReadIndexOffsets(reader.path(), reader)) reader.Skip(offset);
  });

  RecordWriter{written}.Write({bytes, size});
  const RecordReader again(written);
  std::string record;
  Require(again.Read(0, record) == again.size() && record == std::string_view(bytes, size));
  return 0;
}
