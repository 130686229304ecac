#include "base/default_stream.h"

namespace plait {

void (*await_default_stream)(Gpu&, Stream&) = nullptr;

}  // namespace plait
