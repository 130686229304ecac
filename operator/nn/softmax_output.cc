// A network's last layer: a softmax whose gradient is that of the cross-entropy loss.

#include <algorithm>

#include "operator/by_type.h"
#include "operator/nn/softmax_loops.h"
#include "operator/nn/softmax_output_params.h"
#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

void CheckSmoothing(const SoftmaxOutputParams& p) {
  const auto alpha = p.smooth_alpha.As<double>();
  PLAIT_CHECK(alpha >= 0 && alpha <= 1, "smooth_alpha must be from 0 to 1, got ", alpha);
}

// The shape of labels that hold class numbers. With `multi_output`, the axes after the classes
// stay apart if `label` has them so.
Shape LabelShape(const SoftmaxOutputParams& p, const Shape& x, const Shape& label) {
  if (!p.multi_output) return Extents(x, 0, p.preserve_shape ? x.rank() - 1 : 1);
  if (label.rank() == x.rank() && x.rank() > 2) return WithExtent(x, 1, 1);
  if (label.has_rank() && label.rank() == x.rank() - 1) return Remove(x, MarkAxes({1}, x.rank()));
  return {x[0], CountElements(Extents(x, 2, x.rank()))};
}

void SoftmaxOutputShape(const SoftmaxOutputParams& p, Shapes& s) {
  s.Tie(0, 0);
  const Shape& x = s.in(0);
  if (!x.has_rank()) return;
  const int least = p.multi_output ? 2 : 1;
  PLAIT_CHECK(x.rank() >= least, "the data must have rank ", least, " or more, got ", x.rank());
  Shape label = s.in(1);
  const Shape numbers = LabelShape(p, x, label);
  if (Merge(label, numbers)) return s.SetIn(1, label);
  PLAIT_CHECK(Merge(label, x), "the label must have shape ", numbers, " for class numbers or ", x,
              " for probabilities, got ", label);
  s.SetIn(1, label);
}

Exprs SoftmaxOutputGrad(const SoftmaxOutputParams& p, Backward& b) {
  const Expr dx = Call("_softmax_output_grad", {b.y(), b.x(1)}, b.attrs());
  return {p.out_grad ? dx * b.dy() : dx};
}

PLAIT_OP(SoftmaxOutput, SoftmaxOutputParams)
    .Alias("Softmax")
    .Doc(
        "A softmax whose gradient is that of the cross-entropy with the label. By default the "
        "classes are all axes but the first, together. `normalization`, `use_ignore` and "
        "`smooth_alpha` apply to class numbers, not to probabilities. As in MXNet, a number that "
        "is no class is not an error: it matches none, so its gradient lowers every score.")
    .Input("data", "The scores.")
    .Input("label", "Class numbers, or probabilities in the shape of data. Only backward reads it.",
           Port::kShapeOnly)
    .Check(CheckSmoothing)
    .DTypes(kFloats)
    .InferShape(SoftmaxOutputShape)
    .InferType(TypeOfFirstInput<SoftmaxOutputParams>)
    .InPlace(0)
    .Gradient(SoftmaxOutputGrad)
    .Cpu([](const SoftmaxOutputParams& p, const KernelCall& k) {
      Softmax{p.Split(k.in[0].shape)}.Forward(k.in[0], k.out[0]);
    });

template <typename T>
void GradFromProbabilities(T scale, int64_t size, const T* y, const T* label, T* dx) {
  ParallelFor(size, kGrain, [=](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) dx[i] = (y[i] - label[i]) * scale;
  });
}

// What the loss, summed over every label, is divided by.
template <typename T>
int64_t Divisor(const SoftmaxOutputParams& p, AxisSplit shape, const T* label) {
  const int64_t labels = shape.outer * shape.inner;
  if (p.normalization == kNone) return shape.inner;
  if (p.normalization == kBatch) return labels;
  return std::max<int64_t>(labels - std::count(label, label + labels, p.ignore_label.As<T>()), 1);
}

// A label that is no class matches none, and so is never used as an index.
template <typename T>
void GradFromClasses(const SoftmaxOutputParams& p, AxisSplit shape, const T* y, const T* label,
                     T* dx) {
  const T scale = p.grad_scale.As<T>() / static_cast<T>(Divisor(p, shape, label));
  const T alpha = shape.length > 1 ? p.smooth_alpha.As<T>() : 0;
  const T elsewhere = alpha / static_cast<T>(std::max<int64_t>(shape.length - 1, 1));
  const T ignored = p.ignore_label.As<T>();
  const int64_t labels = shape.outer * shape.inner;
  ParallelFor(labels, GrainFor(shape.length), [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const int64_t start = i / shape.inner * shape.length * shape.inner + i % shape.inner;
      const int64_t end = start + shape.length * shape.inner;
      if (p.use_ignore && label[i] == ignored) {
        for (int64_t at = start; at < end; at += shape.inner) dx[at] = 0;
        continue;
      }
      for (int64_t at = start; at < end; at += shape.inner) dx[at] = (y[at] - elsewhere) * scale;
      if (const auto hit = Convert<int64_t>(label[i]); hit >= 0 && hit < shape.length) {
        const int64_t at = start + hit * shape.inner;
        dx[at] = (y[at] - (1 - alpha)) * scale;
      }
    }
  });
}

template <typename T>
void SoftmaxOutputGradCpu(const SoftmaxOutputParams& p, const KernelCall& k) {
  const Tensor& y = k.in[0];
  const T* label = Converted(k, k.in[1], y.dtype).data<T>();
  T* dx = k.out[0].data<T>();
  if (k.in[1].shape == y.shape) {
    GradFromProbabilities(p.grad_scale.As<T>(), y.size(), y.data<T>(), label, dx);
  } else {
    GradFromClasses(p, p.Split(y.shape), y.data<T>(), label, dx);
  }
}

PLAIT_OP(_softmax_output_grad, SoftmaxOutputParams)
    .Doc("The gradient of SoftmaxOutput's loss with respect to the scores.")
    .Input("result", "The probabilities that SoftmaxOutput gave.")
    .Input("label", "Its label.")
    .Check(CheckSmoothing)
    .DTypes(kFloats)
    .InferShape(SoftmaxOutputShape)
    .InferType(TypeOfFirstInput<SoftmaxOutputParams>)
    .Cpu(PLAIT_BY_TYPE(kReals, in[0], SoftmaxOutputGradCpu));

}  // namespace
}  // namespace plait::op
