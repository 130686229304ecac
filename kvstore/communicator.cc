#include "kvstore/communicator.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.h"

namespace plait::kvstore {
namespace {

constexpr auto kAdvice =
    "Install Open MPI (on Debian and Ubuntu: apt install libopenmpi-dev openmpi-bin)";

std::string LibraryPath() {
  Dl_info own{};
  dladdr(kAdvice, &own);
  const std::string path = own.dli_fname != nullptr ? own.dli_fname : "";
  return path.substr(0, path.rfind('/') + 1) + "libplait_mpi.so";
}

}  // namespace

Communicator& OpenCommunicator() {
  const std::string path = LibraryPath();
  PLAIT_CHECK(access(path.c_str(), F_OK) == 0, "a distributed kvstore needs MPI, and this Plait ",
              "was built without it (there is no ", path, "). ", kAdvice, " and build Plait again");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* open = library != nullptr ? dlsym(library, "plait_open_mpi") : nullptr;
  PLAIT_CHECK(open != nullptr, "a distributed kvstore needs MPI, but ", dlerror(), ". ", kAdvice);
  return *reinterpret_cast<OpenMpi*>(open)();
}

}  // namespace plait::kvstore
