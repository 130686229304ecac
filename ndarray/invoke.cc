#include "ndarray/invoke.h"

#include <algorithm>

#include "ndarray/kernel_task.h"
#include "ndarray/random.h"
#include "ndarray/transfer.h"
#include "operator/lasting.h"

namespace plait {
namespace {

// With no input to infer from, an attribute's "unknown" can only have meant what it says.
Shape TakenLiterally(Shape shape) {
  if (!shape.has_rank()) return {1};
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max<int64_t>(shape[axis], 0);
  return shape;
}

void Convert(const NDArray& from, const NDArray& to, LaunchOptions options) {
  static const OperationPtr& copy = LastingOperation("_cast_like");
  Launch(copy, {from, to}, {to}, {Req::kWrite}, options);
}

void CheckOneDevice(Span<const NDArray> arrays, Device device) {
  for (const NDArray& array : arrays) {
    PLAIT_CHECK(!array || ShareMemory(array.device(), device),
                "the arrays must be on one device, got ", device, " and ", array.device(),
                "; move one with as_in_context");
  }
}

}  // namespace

void PrepareOutputs(const Operation& operation, Span<const NDArray> inputs, Span<NDArray> outputs,
                    Device device) {
  const auto allocate = [](size_t /*index*/, const Shape& shape, DType dtype, Device where) {
    return NDArray::Empty(shape, dtype, where);
  };
  PrepareOutputs(operation, inputs, outputs, device, allocate);
}

void PrepareOutputs(const Operation& operation, Span<const NDArray> inputs, Span<NDArray> outputs,
                    Device device, OutputPlacer place) {
  SmallVector<Shape, 5> in_shapes;
  SmallVector<DType, 8> in_types;
  for (const NDArray& input : inputs) {
    in_shapes.emplace_back(input.shape());
    in_types.push_back(input.dtype());
  }
  SmallVector<Shape, 3> out_shapes;
  SmallVector<DType, 8> out_types;
  for (const NDArray& output : outputs) {
    output ? out_shapes.emplace_back(output.shape()) : out_shapes.push_back(Shape::Unknown());
    out_types.push_back(output ? output.dtype() : DType::kUnknown);
  }

  try {
    operation.CheckInputCount(inputs.size());
    operation.Infer(in_shapes, out_shapes);
    operation.Infer(in_types, out_types);
    operation.CheckInputs(in_shapes, in_types);
    if (const NDArray& lead = inputs.empty() ? outputs[0] : inputs[0]) device = lead.device();
    CheckOneDevice(inputs, device);
    CheckOneDevice({outputs.data(), outputs.size()}, device);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) continue;
      if (inputs.empty()) out_shapes[i] = TakenLiterally(out_shapes[i]);
      if (operation.op().has_dynamic_shape) {
        outputs[i] = NDArray::Deferred(out_types[i], device);
      } else {
        PLAIT_CHECK(out_shapes[i].known(), "the output's shape cannot be inferred");
        outputs[i] = place(i, out_shapes[i], out_types[i], device);
      }
    }
  } catch (const Error& error) {
    Fail(operation.Blame(in_shapes), error.what());
  }
}

void Launch(const OperationPtr& operation, Span<const NDArray> inputs, Span<const NDArray> outputs,
            Span<const Req> requests, LaunchOptions options) {
  KernelTask task(operation, inputs, outputs, requests, options.is_train);
  const TaskUses uses = task.Uses();
  const RandomKey key = task.DrawsRandom() ? ReserveRandomKey() : RandomKey();
  std::move(task).Push(uses, key, options.arrays_are_held);
}

NDArrays Invoke(const OperationPtr& operation, Span<const NDArray> inputs,
                Span<const NDArray> given, Device device, bool is_train, Outputs which) {
  const size_t visible = operation->num_visible_outputs();
  PLAIT_CHECK(given.empty() || given.size() == visible, operation->Blame(), "gives ", visible,
              " output(s), but `out` has ", given.size());
  const bool copies_out = operation->op().has_dynamic_shape && !given.empty();

  NDArrays outputs;
  if (!copies_out) outputs.append(given.begin(), given.end());
  outputs.resize(operation->num_outputs());
  PrepareOutputs(*operation, inputs, outputs, device);
  const size_t wanted = which == Outputs::kAll ? outputs.size() : visible;
  SmallVector<Req, 8> requests(wanted, Req::kWrite);
  requests.resize(outputs.size(), Req::kNull);
  Launch(operation, inputs, outputs, requests, {is_train});

  outputs.resize(wanted);
  for (size_t i = 0; copies_out && i < visible; ++i) {
    Copy(outputs[i], given[i]);
    outputs[i] = given[i];
  }
  return outputs;
}

void Fill(const NDArray& array, Scalar value) {
  const Attrs attrs = {{"value", FormatAttr(value)}};
  Launch(Operation::Make(Op::Get("_full"), attrs), {}, {array}, {Req::kWrite}, {});
}

NDArray Full(const Shape& shape, DType dtype, Device device, Scalar value) {
  NDArray array = NDArray::Empty(shape, dtype, device);
  Fill(array, value);
  return array;
}

void Copy(const NDArray& from, const NDArray& to) {
  PLAIT_CHECK(from.shape() == to.shape(), "cannot copy an array of shape ", from.shape(),
              " to one of shape ", to.shape());
  if (ShareMemory(from.device(), to.device())) return Convert(from, to, {});

  // The transfer counts against the pending limit for the whole copy.
  const LaunchOptions uncounted{/*is_train=*/false, /*arrays_are_held=*/true};
  const auto is_pageable = [](const NDArray& x) { return &PoolOf(x.device()) == &HostPool(); };
  const bool stages_first = is_pageable(from);
  const bool stages_last = is_pageable(to);
  NDArray source = from;
  if (stages_first) {
    source = NDArray::Empty(from.shape(), from.dtype(), kStaging);
    Convert(from, source, uncounted);
  }
  if (!stages_last && from.dtype() == to.dtype()) return Transfer(source, to);
  const NDArray landing = NDArray::Empty(
      from.shape(), from.dtype(), stages_last ? kStaging : to.device(), Reuse::kPreferablyQuiet);
  Transfer(source, landing);
  Convert(landing, to, uncounted);
}

NDArray CopyTo(const NDArray& from, DType dtype, Device device) {
  const bool arrives = !device.is_host() && device != from.device();
  NDArray to = NDArray::Empty(from.shape(), dtype, device,
                              arrives ? Reuse::kPreferablyQuiet : Reuse::kInStreamOrder);
  Copy(from, to);
  return to;
}

}  // namespace plait
