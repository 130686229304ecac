#pragma once

#include <string>

namespace plait {

/// Where one of Plait's optional libraries would be: beside those that are loaded.
std::string PathOfLibrary(const char* file_name);

}  // namespace plait
