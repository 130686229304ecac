// A stand-in for NCCL, for one thread that drives all the GPUs. As with the real one, a GPU's
// stream stands still until every other GPU has come to the same call.

#include <dlfcn.h>
#include <nccl.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "base/env.h"
#include "base/gpu.h"
#include "tests/gpu/emulator/library.h"

struct ncclComm {
  plait::emulator::Handle handle;
  /// The first of the communicators that were made together, and how many those are.
  const ncclComm* first = nullptr;
  int size = 0;
};

namespace plait::emulator {
namespace {

struct Call {
  ncclComm_t comm;
  cudaStream_t stream;
  Array term;
  Array total;
};

/// One sum, to which each GPU brings its term.
class Meeting {
 public:
  explicit Meeting(int size) : terms_(size), absent_(size) {}

  Numbers Attend(int place, Numbers term) {
    std::unique_lock lock(mutex_);
    terms_[place] = std::move(term);
    if (--absent_ == 0) complete_.notify_all();
    complete_.wait(lock, [&] { return absent_ == 0; });
    Numbers sum(terms_[0].size());
    for (const Numbers& one : terms_) {
      std::transform(sum.begin(), sum.end(), one.begin(), sum.begin(), std::plus());
    }
    return sum;
  }

 private:
  std::mutex mutex_;
  std::condition_variable complete_;
  std::vector<Numbers> terms_;
  int absent_;
};

thread_local int group_depth = 0;
thread_local std::map<ncclComm_t, std::vector<Call>> group;

void UseGpu(int id, FunctionRef<void()> body) { GpuOf({Device::kGpu, id}).Use(body); }

DType DTypeOf(ncclDataType_t type) {
  static const std::map<ncclDataType_t, DType> dtypes = {
      {ncclFloat16, DType::kFloat16}, {ncclBfloat16, DType::kBFloat16},
      {ncclFloat32, DType::kFloat32}, {ncclFloat64, DType::kFloat64},
      {ncclUint8, DType::kUint8},     {ncclInt8, DType::kInt8},
      {ncclInt32, DType::kInt32},     {ncclInt64, DType::kInt64}};
  PLAIT_CHECK(dtypes.count(type) != 0, "the type ", int{type}, " is not emulated");
  return dtypes.at(type);
}

void Launch(const std::map<ncclComm_t, std::vector<Call>>& calls) {
  const auto& [leader, leading] = *calls.begin();
  PLAIT_CHECK(calls.size() == size_t(leader->size), "a GPU of the ring is not in the group");
  for (const auto& [comm, own] : calls) {
    const auto is_like = [](const Call& a, const Call& b) {
      return a.term.extents == b.term.extents && a.term.dtype == b.term.dtype;
    };
    PLAIT_CHECK(comm->first == leader->first &&
                    std::equal(own.begin(), own.end(), leading.begin(), leading.end(), is_like),
                "the GPUs' calls differ");
  }
  for (size_t i = 0; i < leading.size(); ++i) {
    const auto meeting = std::make_shared<Meeting>(leader->size);
    int place = 0;
    for (const auto& entry : calls) {
      const Call& call = entry.second[i];
      const auto work = [=] { call.total.Write(meeting->Attend(place, call.term.Read())); };
      const Handle& handle = call.comm->handle;
      UseGpu(handle.device, [&] { handle.Queue("ncclAllReduce", call.stream, work); });
      ++place;
    }
  }
}

}  // namespace

extern "C" {

void* __real_dlopen(const char* file, int mode);

void* __wrap_dlopen(const char* file, int mode) {
  if (std::strcmp(file, "libnccl.so.2") != 0) return __real_dlopen(file, mode);
  if (GetEnv("PLAIT_EMULATOR_NCCL") == "absent") return nullptr;
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&UseGpu), &own);
  return __real_dlopen(own.dli_fname, mode);
}

const char* ncclGetErrorString(ncclResult_t) { return "the emulated library refuses"; }

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int count, const int* devices) {
  return Guard(ncclInvalidUsage, [&] {
    PLAIT_CHECK(GetEnv("PLAIT_EMULATOR_NCCL") != "broken", "a test asked for it");
    PLAIT_CHECK(std::set(devices, devices + count).size() == size_t(count), "a GPU is there twice");
    for (int i = 0; i < count; ++i) {
      UseGpu(devices[i], [&] { comms[i] = new ncclComm; });
      comms[i]->first = comms[0];
      comms[i]->size = count;
    }
  });
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return Guard(ncclInvalidUsage, [] {
    PLAIT_CHECK(group_depth > 0, "no group was started");
    if (--group_depth == 0 && !group.empty()) Launch(std::exchange(group, {}));
  });
}

ncclResult_t ncclAllReduce(const void* term, void* total, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  return Guard(ncclInvalidArgument, [&] {
    PLAIT_CHECK(group_depth > 0, "outside a group, the call may wait for the other GPUs' for ever");
    PLAIT_CHECK(operation == ncclSum, "only sums are emulated");
    const auto at = [&](const void* address) {
      return Array{address, DTypeOf(type), {static_cast<int64_t>(count)}, {1}};
    };
    const Call call{comm, stream, at(term), at(total)};
    UseGpu(comm->handle.device, [&] {
      call.term.Validate("the term");
      call.total.Validate("the total");
    });
    group[comm].push_back(call);
  });
}

}  // extern "C"
}  // namespace plait::emulator
