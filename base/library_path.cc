#include "base/library_path.h"

#include <dlfcn.h>

namespace plait {

std::string PathOfLibrary(const char* file_name) {
  static const char in_this_library = 0;
  Dl_info own{};
  dladdr(&in_this_library, &own);
  const std::string path = own.dli_fname != nullptr ? own.dli_fname : "";
  return path.substr(0, path.rfind('/') + 1) + file_name;
}

}  // namespace plait
