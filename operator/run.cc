// Stands between callers, who may ask for anything, and kernels, which may be plain.

#include "base/function_ref.h"
#include "operator/host_mirror.h"
#include "operator/operation.h"
#include "operator/primitives.h"

namespace plait {
namespace {

bool Overlap(const Tensor& a, const Tensor& b) {
  return a.address != nullptr && b.address != nullptr && a.bytes() < b.bytes() + b.nbytes() &&
         b.bytes() < a.bytes() + a.nbytes();
}

class KernelAdapter {
 public:
  KernelAdapter(const Operation& operation, const KernelCall& call)
      : operation_(operation),
        call_(call),
        traits_(call.stream != nullptr ? operation.op().gpu_traits : operation.op().cpu_traits) {}

  bool HasEffect() const {
    if (operation_.op().has_dynamic_shape) return true;
    for (int i = 0; i < operation_.num_outputs(); ++i) {
      if (call_.req[i] != Req::kNull && call_.out[i].size() > 0) return true;
    }
    for (int i = 0; i < operation_.num_inputs(); ++i) {
      if (operation_.Mutates(i, call_.is_train)) return true;
    }
    return false;
  }

  bool NeedsStandIns() const {
    for (int i = 0; i < operation_.num_outputs(); ++i) {
      if (OutputNeedsStandIn(i)) return true;
    }
    return std::any_of(call_.in.begin(), call_.in.end(), [&](auto& x) { return Widens(x); });
  }

  void RunOnStandIns(FunctionRef<void(const KernelCall&)> kernel) const {
    SmallVector<Tensor, 6> in(call_.in.begin(), call_.in.end());
    SmallVector<Tensor, 3> out(call_.out.begin(), call_.out.end());
    SmallVector<Req, 3> req(call_.req.begin(), call_.req.end());
    for (int i = 0; i < operation_.num_inputs(); ++i) {
      if (!Widens(in[i])) continue;
      in[i].dtype = DType::kFloat32;
      if (operation_.input(i).use == Port::kShapeOnly) continue;
      in[i] = StandIn(call_.in[i]);
      op::Store(call_, call_.in[i], in[i]);
    }
    for (int i = 0; i < operation_.num_outputs(); ++i) {
      if (!OutputNeedsStandIn(i)) continue;
      out[i] = StandIn(out[i]);
      req[i] = Req::kWrite;
    }

    KernelCall plain = call_;
    plain.in = in;
    plain.out = out;
    plain.req = req;
    kernel(plain);

    for (int i = 0; i < operation_.num_inputs(); ++i) {
      if (operation_.Mutates(i, call_.is_train)) op::Store(call_, in[i], call_.in[i]);
    }
    for (int i = 0; i < operation_.num_outputs(); ++i) {
      if (OutputNeedsStandIn(i)) op::Store(call_, out[i], call_.out[i], call_.req[i]);
    }
  }

 private:
  bool Has(KernelTraits trait) const { return (traits_ & trait) != 0; }
  bool Widens(const Tensor& x) const {
    if (!Contains(kHalves, x.dtype) || Has(kTakesHalves)) return false;
    return call_.stream == nullptr || !Has(kTakesHalvesOnGpu);
  }

  bool OutputNeedsStandIn(int index) const {
    if (operation_.op().has_dynamic_shape) return false;
    const Tensor& y = call_.out[index];
    if (call_.req[index] == Req::kNull) return !Has(kSkipsNull);
    if (Widens(y) || (call_.req[index] == Req::kAdd && !Has(kAccumulates))) return true;
    for (int i = 0; i < operation_.num_inputs(); ++i) {
      const Tensor& x = call_.in[i];
      if (!Overlap(x, y)) continue;
      const bool same = x.address == y.address && x.nbytes() == y.nbytes();
      if (!same || !operation_.AllowsInPlace(i, index)) return true;
    }
    return false;
  }

  Tensor StandIn(const Tensor& x) const {
    return call_.Scratch(x.shape, Widens(x) ? DType::kFloat32 : x.dtype);
  }

  const Operation& operation_;
  const KernelCall& call_;
  const KernelTraits traits_;
};

}  // namespace

void Operation::Run(const KernelCall& call) const {
  const bool mirrors = call.stream != nullptr && op_.runs_on_host;
  const auto& chosen = call.stream != nullptr && !mirrors ? op_.gpu_kernel : op_.cpu_kernel;
  PLAIT_CHECK(chosen, "the operator has no GPU kernel; copy its inputs to the CPU to run it");
  const KernelAdapter adapter(*this, call);
  if (!adapter.HasEffect()) return;
  const auto direct = [&](const KernelCall& k) { chosen(params_.get(), k); };
  const auto kernel = [&](const KernelCall& k) {
    mirrors ? RunOnHostMirror(*this, k, direct) : direct(k);
  };
  adapter.NeedsStandIns() ? adapter.RunOnStandIns(kernel) : kernel(call);
}

}  // namespace plait
