#include <sstream>
#include <vector>

#include "operator/cpu/convolution/chain.h"
#include "operator/nn/convolution_params.h"
#include "operator/operation.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

/// Calls of `_fused_convolution`. As text, they are lines of "key=value;key=value".
struct Layers {
  struct Layer {
    OperationPtr operation;
    ConvolutionParams<ConvolutionForm::kFused> params;
  };

  std::string text;
  std::vector<Layer> items;
};

std::string TypeName(TypeTag<Layers>) { return "string"; }
std::string FormatAttr(const Layers& layers) { return layers.text; }

bool ParseAttr(std::string_view text, Layers& layers) {
  layers = {std::string(text), {}};
  std::istringstream lines(layers.text);
  for (std::string line; std::getline(lines, line);) {
    Attrs attrs;
    std::istringstream pairs(line);
    for (std::string key; std::getline(pairs, key, '=');) std::getline(pairs, attrs[key], ';');
    Layers::Layer& layer = layers.items.emplace_back();
    layer.operation = Operation::Make(Op::Get("_fused_convolution"), attrs);
    layer.params.Init(attrs);
  }
  return !layers.items.empty();
}

}  // namespace
}  // namespace plait::op

template <>
class dmlc::parameter::FieldEntry<plait::op::Layers> : public plait::AttrField<plait::op::Layers> {
};

namespace plait::op {
namespace {

struct ChainParams : dmlc::Parameter<ChainParams> {
  Layers layers;
  int num_args;
  PLAIT_PARAMS(ChainParams) {
    DMLC_DECLARE_FIELD(layers).describe(
        "A line for each _fused_convolution, with its attributes as key=value;key=value.");
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of inputs.");
  }
};

void CheckChain(const ChainParams& p) {
  int count = 1;
  for (const auto& layer : p.layers.items) count += layer.operation->num_inputs() - 1;
  PLAIT_CHECK(p.num_args == count, "the layers take ", count, " inputs, got ", p.num_args);
}

/// Calls `apply(layer, inputs)` on each layer, which returns the first of the next one's inputs.
template <typename Item, typename Apply>
Item Thread(const ChainParams& p, Span<const Item> args, Apply apply) {
  Item data = args[0];
  const Item* next = args.data() + 1;
  for (const Layers::Layer& layer : p.layers.items) {
    SmallVector<Item, 4> inputs{data};
    for (int i = 1; i < layer.operation->num_inputs(); ++i) inputs.push_back(*next++);
    data = apply(layer, inputs);
  }
  return data;
}

void ChainShape(const ChainParams& p, Shapes& s) {
  int place = 1;
  s.SetOut(0, Thread(p, s.inputs(), [&](const Layers::Layer& layer, auto& inputs) {
             Shape result = Shape::Unknown();
             layer.operation->Infer(inputs, Span(&result, 1));
             for (size_t i = 1; i < inputs.size(); ++i) s.SetIn(place++, inputs[i]);
             return result;
           }));
}

Tensor ResultLike(const Layers::Layer& layer, const Tensor& x) {
  return {nullptr, layer.params.ResultShape(x.shape, Shape::Unknown()), x.dtype};
}

void RunApart(const ChainParams& p, const KernelCall& k) {
  Thread(p, k.in, [&](const Layers::Layer& layer, const auto& inputs) {
    const Tensor like = ResultLike(layer, inputs[0]);
    const Tensor y =
        &layer == &p.layers.items.back() ? k.out[0] : k.Scratch(like.shape, like.dtype);
    KernelCall call = k;
    call.in = inputs;
    call.out = Span(&y, 1);
    layer.operation->Run(call);
    return y;
  });
}

void ChainKernel(const ChainParams& p, const KernelCall& k) {
  SmallVector<ChainLink, 3> links;
  bool can_chain = k.stream == nullptr;
  Thread(p, k.in, [&](const Layers::Layer& layer, const auto& inputs) {
    const ConvolutionFields& own = layer.params;
    const EpilogueArrays epilogue{own.no_bias ? Tensor() : inputs[2],
                                  own.adds_residual ? inputs.back() : Tensor(),
                                  own.clamp<double>()};
    links.push_back({own.ShapeOver(inputs[0].shape), inputs[1], epilogue});
    can_chain &= own.is_packed && CanChain(links.back().shape);
    return ResultLike(layer, inputs[0]);
  });
  can_chain ? RunChain(k, links, k.in[0], k.out[0]) : RunApart(p, k);
}

PLAIT_OP(_convolution_chain, ChainParams)
    .Doc(
        "Applies convolutions one after another. On the CPU, packed depthwise and pointwise ones "
        "hand on a few lines at a time, so that what lies between them stays in cache.")
    .InputList("args", "The data, and then each layer's other inputs.")
    .Check(CheckChain)
    .DTypes(kFloats)
    .InferShape(ChainShape)
    .Portable(ChainKernel);

}  // namespace
}  // namespace plait::op
