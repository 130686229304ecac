// NCCL is large and optional, so it is not linked, but loaded when a ring is first asked for.

#if __has_include(<nccl.h>)

#include <dlfcn.h>
#include <nccl.h>

#include "base/cuda/stream.h"
#include "base/gpu.h"
#include "kvstore/gpu_ring.h"

namespace plait::kvstore {
namespace {

class Nccl {
  void* const library_;

  template <typename Function>
  Function Find(const char* name) const {
    void* found = dlsym(library_, name);
    PLAIT_CHECK(found != nullptr, "the NCCL that is installed has no ", name);
    return reinterpret_cast<Function>(found);
  }

 public:
  explicit Nccl(void* library) : library_(library) {}

  /// `doing` completes "NCCL could not ...".
  void Check(ncclResult_t status, const char* doing) const {
    PLAIT_CHECK(status == ncclSuccess, "NCCL could not ", doing, ": ", ncclGetErrorString(status));
  }

#define PLAIT_NCCL_FUNCTION(name) const decltype(&::name) name = Find<decltype(&::name)>(#name)
  PLAIT_NCCL_FUNCTION(ncclGetErrorString);
  PLAIT_NCCL_FUNCTION(ncclCommInitAll);
  PLAIT_NCCL_FUNCTION(ncclGroupStart);
  PLAIT_NCCL_FUNCTION(ncclGroupEnd);
  PLAIT_NCCL_FUNCTION(ncclAllReduce);
#undef PLAIT_NCCL_FUNCTION
};

ncclDataType_t TypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return ncclFloat16;
    case DType::kBFloat16:
      return ncclBfloat16;
    case DType::kFloat32:
      return ncclFloat32;
    case DType::kFloat64:
      return ncclFloat64;
    case DType::kUint8:
      return ncclUint8;
    case DType::kInt8:
      return ncclInt8;
    case DType::kInt32:
      return ncclInt32;
    case DType::kInt64:
      return ncclInt64;
    default:
      Fail("NCCL cannot add up ", dtype);
  }
}

class NcclRing final : public GpuRing {
 public:
  NcclRing(const Nccl& nccl, const std::vector<int>& gpus) : nccl_(nccl), links_(gpus.size()) {
    for (const int id : gpus) {
      Gpu& gpu = GpuOf({Device::kGpu, id});
      members_.push_back({gpu, gpu.NewStream(), gpu.NewEvent(/*timed=*/false)});
    }
    // NCCL goes back to the thread's GPU when it is done. Without one, that would start GPU 0.
    members_[0].gpu.Use([&] {
      nccl_.Check(nccl_.ncclCommInitAll(links_.data(), static_cast<int>(gpus.size()), gpus.data()),
                  "link the GPUs");
    });
  }

  void AddUp(Span<const Sum> sums, Stream& stream) override {
    stream.Record(*members_[0].event);
    for (Member& member : members_) {
      member.gpu.Use([&] { member.stream->Await(*members_[0].event); });
    }
    Launch(sums);
    for (Member& member : members_) {
      member.gpu.Use([&] { member.stream->Record(*member.event); });
      stream.Await(*member.event);
    }
  }

 private:
  struct Member {
    Gpu& gpu;
    std::unique_ptr<Stream> stream;
    std::unique_ptr<Event> event;
  };

  // Outside a group, the call for one GPU may wait for those for the others. A group must be ended
  // even if a call in it fails.
  void Launch(Span<const Sum> sums) {
    nccl_.Check(nccl_.ncclGroupStart(), "start a group");
    ncclResult_t status = ncclSuccess;
    for (const Sum& sum : sums) {
      for (size_t i = 0; i < members_.size() && status == ncclSuccess; ++i) {
        status =
            nccl_.ncclAllReduce(sum.terms[i], sum.totals[i], sum.count, TypeOf(sum.dtype), ncclSum,
                                links_[i], cuda::CudaStream::Of(*members_[i].stream).handle());
      }
    }
    const ncclResult_t ending = nccl_.ncclGroupEnd();
    nccl_.Check(status != ncclSuccess ? status : ending, "add up arrays");
  }

  const Nccl nccl_;
  std::vector<ncclComm_t> links_;
  std::vector<Member> members_;
};

std::unique_ptr<GpuRing> MakeRing(const std::vector<int>& gpus) {
  void* library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? std::make_unique<NcclRing>(Nccl(library), gpus) : nullptr;
}

[[maybe_unused]] const bool is_registered = (SetGpuRingMaker(MakeRing), true);

}  // namespace
}  // namespace plait::kvstore

#endif
