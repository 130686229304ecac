// Stands between callers, who may ask for anything, and kernels, which may be plain.

#include "operator/cpu/elements.h"
#include "operator/operation.h"

namespace plait {
namespace {

bool Overlap(const Tensor& a, const Tensor& b) {
  return a.address != nullptr && b.address != nullptr && a.bytes() < b.bytes() + b.nbytes() &&
         b.bytes() < a.bytes() + a.nbytes();
}

class KernelAdapter {
 public:
  KernelAdapter(const Operation& operation, const KernelCall& call)
      : operation_(operation), call_(call) {}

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
      op::Store(call_.in[i], in[i]);
    }
    for (int i = 0; i < operation_.num_outputs(); ++i) {
      if (!OutputNeedsStandIn(i)) continue;
      out[i] = StandIn(out[i]);
      req[i] = Req::kWrite;
    }

    kernel({in, out, req, call_.is_train, call_.random, call_.memory});

    for (int i = 0; i < operation_.num_inputs(); ++i) {
      if (operation_.Mutates(i, call_.is_train)) op::Store(in[i], call_.in[i]);
    }
    for (int i = 0; i < operation_.num_outputs(); ++i) {
      if (OutputNeedsStandIn(i)) op::Store(out[i], call_.out[i], call_.req[i]);
    }
  }

 private:
  bool Has(KernelTraits trait) const { return (operation_.op().cpu_traits & trait) != 0; }
  bool Widens(const Tensor& x) const { return Contains(kHalves, x.dtype) && !Has(kTakesHalves); }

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

  Tensor StandIn(Tensor x) const {
    if (Widens(x)) x.dtype = DType::kFloat32;
    x.address = call_.memory->Scratch(x.nbytes());
    return x;
  }

  const Operation& operation_;
  const KernelCall& call_;
};

}  // namespace

void Operation::Run(const KernelCall& call) const {
  const KernelAdapter adapter(*this, call);
  if (!adapter.HasEffect()) return;
  const auto kernel = [&](const KernelCall& k) { op_.cpu_kernel(params_.get(), k); };
  adapter.NeedsStandIns() ? adapter.RunOnStandIns(kernel) : kernel(call);
}

}  // namespace plait
