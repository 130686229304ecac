#include "base/default_stream.h"

#include "base/cuda/event.h"

namespace plait::cuda {
namespace {

void AwaitDefaultStream(Gpu& gpu, Stream& stream) {
  const std::unique_ptr<Event> reached = gpu.NewEvent(/*timed=*/false);
  CudaEvent::Of(*reached).RecordOn(cudaStreamLegacy);
  stream.Await(*reached);
}

[[maybe_unused]] const auto installed = await_default_stream = AwaitDefaultStream;

}  // namespace
}  // namespace plait::cuda
