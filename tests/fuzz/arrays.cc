// Any bytes either load as arrays or raise an `Error`. scripts/fuzz builds and runs this.

#include <sstream>

#include "ndarray/array_file.h"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  std::istringstream stream(std::string(bytes, size));
  try {
    plait::LoadArrays(stream, "the input");
  } catch (const plait::Error&) {  // A refusal is a right answer.
  }
  return 0;
}
