// The algorithms work with the channels last. A channels-first call goes through transposed copies
// of a few images at a time, which stay in cache.

#include "operator/cpu/convolution/convolution.h"

#include <algorithm>

#include "operator/cpu/convolution/planes.h"
#include "operator/cpu/elements.h"
#include "operator/cpu/strided.h"
#include "operator/layout.h"

namespace plait::op {
namespace {

/// Some of a batch: `shape.batch` images from `first` on.
struct Part {
  int64_t first;
  ConvolutionShape shape;
};

int64_t ImagesInPart(const CpuConvolution& c) {
  constexpr int64_t kCachedItems = 1 << 19;
  const ConvolutionShape& s = c.shape;
  if (c.channels_last) return s.batch;
  // Each part reads all the weights, so it must dwarf them.
  const int64_t weights = s.output_pixel() * s.window.taps() * s.channels;
  const int64_t image = s.window.inputs() * s.input_pixel() + s.window.outputs() * s.output_pixel();
  return std::min(s.batch, CeilDiv(std::max(kCachedItems, 16 * weights), image));
}

void ForEachPart(const CpuConvolution& c, FunctionRef<void(const Part&)> body) {
  const int64_t step = ImagesInPart(c);
  for (Part part{0, c.shape}; part.first < c.shape.batch; part.first += step) {
    part.shape.batch = std::min(step, c.shape.batch - part.first);
    body(part);
  }
}

/// An array of the call with its channels last, up to `most` along its first axis at a time.
template <typename T>
class ChannelsLast {
 public:
  ChannelsLast(const CpuConvolution& c, const Tensor& array, int64_t most)
      : array_(array), step_(array.size() / array.shape[0]) {
    if (!c.channels_last && !LayoutsCoincide(array.shape)) copy_ = c.call.Scratch<T>(most * step_);
  }

  const T* Read(int64_t first, int64_t count) const {
    if (copy_ != nullptr)
      Copy(Original(first, count).Permute(Order(ChannelsLastShape)), Copied(count));
    return At(first);
  }

  /// Has `compute` write the same range.
  void Write(int64_t first, int64_t count, FunctionRef<void(T*)> compute) const {
    compute(At(first));
    if (copy_ != nullptr)
      Copy(Copied(count).Permute(Order(ChannelsFirstShape)), Original(first, count));
  }

 private:
  T* At(int64_t first) const { return copy_ != nullptr ? copy_ : array_.data<T>() + first * step_; }
  Strided Original(int64_t first, int64_t count) const {
    return Strided(array_).Slice(0, first, count);
  }
  Strided Copied(int64_t count) const {
    return Strided(Tensor{copy_, ChannelsLastShape(array_.shape), array_.dtype}).Slice(0, 0, count);
  }
  Ints Order(Shape (*reorder)(Shape)) const {
    return reorder(AxisNumbers(array_.shape.rank())).extents();
  }

  const Tensor& array_;
  int64_t step_;
  T* copy_ = nullptr;
};

template <typename T>
void PackInto(const CpuConvolution& c, const ConvolutionPass<T>& pass, const Tensor& weight,
              T* packed) {
  const int64_t filters = weight.shape[0];
  pass.pack(c.shape, ChannelsLast<T>(c, weight, filters).Read(0, filters), packed);
}

template <typename T>
void RunPacked(const CpuConvolution& c, const ConvolutionPass<T>& pass, const Tensor& from,
               T* packed, const EpilogueArrays& arrays, const Tensor& to) {
  const Epilogue<T> epilogue = arrays.As<T>();
  const ChannelsLast<T> input(c, from, ImagesInPart(c));
  const ChannelsLast<T> output(c, to, ImagesInPart(c));
  ForEachPart(c, [&](const Part& part) {
    const T* images = input.Read(part.first, part.shape.batch);
    output.Write(part.first, part.shape.batch, [&](T* result) {
      pass.run(c.call, part.shape, images, packed, epilogue, result);
    });
  });
}

template <typename T>
void PackAndRun(const CpuConvolution& c, const ConvolutionPass<T>& pass, const Tensor& from,
                const Tensor& weight, const EpilogueArrays& epilogue, const Tensor& to) {
  T* packed = c.call.Scratch<T>(pass.packed_size(c.shape));
  PackInto(c, pass, weight, packed);
  RunPacked(c, pass, from, packed, epilogue, to);
}

/// Small images would make poor products, and cost little to transpose beside their weights.
bool MultipliesPlanes(const CpuConvolution& c) {
  const ConvolutionShape& s = c.shape;
  return !c.channels_last && s.is_pointwise() && s.groups == 1 && s.window.inputs() >= 256;
}

template <typename T>
void SumParts(const CpuConvolution& c, const Tensor& dy, const Tensor& x, const Tensor& total) {
  const auto weight_grad = FastestConvolution<T>(c.shape).weight_grad;
  const ChannelsLast<T> grad(c, dy, ImagesInPart(c));
  const ChannelsLast<T> data(c, x, ImagesInPart(c));
  const Tensor later =
      ImagesInPart(c) < c.shape.batch ? c.call.Scratch(total.shape, total.dtype) : Tensor();
  ForEachPart(c, [&](const Part& part) {
    const auto& [first, shape] = part;
    weight_grad(c.call, shape, grad.Read(first, shape.batch), data.Read(first, shape.batch),
                (first == 0 ? total : later).template data<T>());
    if (first > 0) Store(later, total, Req::kAdd);
  });
}

}  // namespace

int64_t PackedWeightSize(const ConvolutionShape& shape, int tile_side) {
  return std::max(ConvolutionWithTiles<float>(shape, tile_side).forward.packed_size(shape),
                  ConvolutionWithTiles<double>(shape, tile_side).forward.packed_size(shape));
}

void CpuConvolution::Pack(const Tensor& weight, int tile_side, const Tensor& packed) const {
  Dispatch<kReals>(packed.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    PackInto(*this, ConvolutionWithTiles<T>(shape, tile_side).forward, weight, packed.data<T>());
  });
}

void CpuConvolution::ForwardPacked(const Tensor& x, const Tensor& packed,
                                   const EpilogueArrays& epilogue, const Tensor& y) const {
  Dispatch<kReals>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    RunPacked(*this, PassOnPacked<T>(shape), x, packed.data<T>(), epilogue, y);
  });
}

void CpuConvolution::Forward(const Tensor& x, const Tensor& weight, const EpilogueArrays& epilogue,
                             const Tensor& y) const {
  Dispatch<kReals>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    if (MultipliesPlanes(*this)) {
      return Planes<T>{shape}.Forward(x.data<T>(), weight.data<T>(), epilogue.bias.data<T>(),
                                      y.data<T>());
    }
    PackAndRun(*this, FastestConvolution<T>(shape).forward, x, weight, epilogue, y);
  });
}

void CpuConvolution::DataGrad(const Tensor& dy, const Tensor& weight,
                              const EpilogueArrays& epilogue, const Tensor& dx) const {
  Dispatch<kReals>(dx.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    if (MultipliesPlanes(*this)) {
      return Planes<T>{shape}.DataGrad(dy.data<T>(), weight.data<T>(), dx.data<T>());
    }
    PackAndRun(*this, FastestConvolution<T>(shape).data_grad, dy, weight, epilogue, dx);
  });
}

void CpuConvolution::WeightGrad(const Tensor& dy, const Tensor& x, const Tensor& dw) const {
  Dispatch<kReals>(dw.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    if (MultipliesPlanes(*this)) {
      return Planes<T>{shape}.WeightGrad(dy.data<T>(), x.data<T>(), dw.data<T>());
    }
    const int64_t filters = dw.shape[0];
    ChannelsLast<T>(*this, dw, filters).Write(0, filters, [&](T* total) {
      SumParts<T>(*this, dy, x, {total, dw.shape, dw.dtype});
    });
  });
}

}  // namespace plait::op
