#include "kvstore/communicator.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.h"
#include "base/library_path.h"

namespace plait::kvstore {

Communicator& OpenCommunicator() {
  constexpr auto kAdvice =
      "Install Open MPI (on Debian and Ubuntu: apt install libopenmpi-dev openmpi-bin)";
  const std::string path = PathOfLibrary("libplait_mpi.so");
  PLAIT_CHECK(access(path.c_str(), F_OK) == 0, "a distributed kvstore needs MPI, and this Plait ",
              "was built without it (there is no ", path, "). ", kAdvice, " and build Plait again");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* open = library != nullptr ? dlsym(library, "plait_open_mpi") : nullptr;
  PLAIT_CHECK(open != nullptr, "a distributed kvstore needs MPI, but ", dlerror(), ". ", kAdvice);
  return *reinterpret_cast<OpenMpi*>(open)();
}

}  // namespace plait::kvstore
