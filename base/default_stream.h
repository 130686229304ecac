#pragma once

// A GPU's default stream is where other libraries in the process queue their work, or order it.

#include "base/gpu.h"

namespace plait {

/// Holds back what `stream` is given next until the work now on the default stream is done. The
/// GPU back end sets it as it loads.
extern void (*await_default_stream)(Gpu& gpu, Stream& stream);

}  // namespace plait
