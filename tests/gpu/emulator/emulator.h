#pragma once

// A stand-in for the CUDA runtime, under which the GPU back end's own sources run on the CPU. It
// is stricter than CUDA wherever CUDA would let a mistake pass. Its settings:
//
//   PLAIT_EMULATOR_GPUS      how many GPUs there are (2)
//   PLAIT_EMULATOR_MEMORY    the bytes that each has (1 GiB)
//   PLAIT_EMULATOR_DELAY_US  the longest random pause before each piece of work (0)
//   PLAIT_EMULATOR_DRIVER    the CUDA version that the driver runs (the headers' own)
//   PLAIT_EMULATOR_NVRTC     1 has the real NVRTC compile each generated kernel too (0)
//   PLAIT_EMULATOR_NCCL      "absent" or "broken" has NCCL missing, or unable to link the GPUs
//
// This header is what the stand-ins for libraries build on.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>

namespace plait::emulator {

/// Queues `work` as a kernel on a stream of the current GPU; a capture keeps it for its replays.
/// Only such work can touch that GPU's memory. If it throws, the GPU fails for good.
cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work);

/// Whether these bytes lie inside one allocation of the current GPU.
bool IsDeviceMemory(const void* memory, size_t bytes);

/// Fails, and voids the captures concerned, if one forbids this thread to allocate or to wait.
cudaError_t CheckOutsideCapture(const char* call);

/// Makes `status` the thread's last error, with `reason` as its text, and returns it.
cudaError_t Refuse(cudaError_t status, std::string reason);

}  // namespace plait::emulator

// For tests, through ctypes.
extern "C" {
/// Lets `kernels` more kernels run on the GPU. The next one faults, and the GPU stays failed.
void plait_emulator_fail_after(int device, int kernels);
/// Whether anything has made a context on the GPU.
bool plait_emulator_has_context(int device);
}
