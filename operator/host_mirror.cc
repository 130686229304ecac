#include "operator/host_mirror.h"

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "base/stream.h"
#include "operator/operation.h"

namespace plait {
namespace {

class HeapMemory final : public KernelMemory {
 public:
  void* Scratch(int64_t bytes) override {
    return blocks_.emplace_back(new Line[bytes / sizeof(Line) + 1]).get();
  }
  void* AllocateOutput(int, const Shape&) override {
    Fail("an operator that runs on the host cannot size its outputs");
  }
  void Fetch(void* to_host, const void* from, int64_t bytes) override {
    std::memcpy(to_host, from, bytes);
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  std::vector<std::unique_ptr<Line[]>> blocks_;
};

}  // namespace

void RunOnHostMirror(const Operation& operation, const KernelCall& call,
                     FunctionRef<void(const KernelCall&)> kernel) {
  HeapMemory memory;
  std::vector<Tensor> in(call.in.begin(), call.in.end());
  std::vector<Tensor> out(call.out.begin(), call.out.end());
  for (Tensor& x : in) {
    if (x.address == nullptr || x.size() == 0) continue;
    const void* on_gpu = std::exchange(x.address, memory.Scratch(x.nbytes()));
    call.memory->Fetch(x.address, on_gpu, x.nbytes());
  }
  for (Tensor& y : out) y.address = memory.Scratch(y.nbytes());

  kernel({in, out, call.req, call.is_train, call.random, &memory});

  // The memory is not pinned, so each copy has read it by the time that it returns.
  const auto send = [&](const Tensor& from, const Tensor& to) {
    if (to.size() > 0) call.stream->Copy(to.address, from.address, to.nbytes());
  };
  for (int i = 0; i < operation.num_inputs(); ++i) {
    if (operation.Mutates(i, call.is_train)) send(in[i], call.in[i]);
  }
  for (int i = 0; i < operation.num_outputs(); ++i) send(out[i], call.out[i]);
}

}  // namespace plait
