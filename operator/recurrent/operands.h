#pragma once

// How the recurrent operators see the arrays of a call.

#include "operator/inference.h"
#include "operator/kernel.h"
#include "operator/wide_type.h"

namespace plait::op::rnn {

/// The elements of an output, or null if nobody wants it.
template <typename T>
T* Wanted(const KernelCall& k, int output) {
  return k.req[output] == Req::kNull ? nullptr : k.out[output].data<T>();
}

/// The same, but scratch memory in place of null.
template <typename T>
T* OutputOrScratch(const KernelCall& k, int output) {
  T* const wanted = Wanted<T>(k, output);
  return wanted != nullptr ? wanted : k.Scratch<T>(k.out[output].size());
}

/// Gives the first `inputs` inputs, `but` one, and the first `outputs` outputs one dtype. Returns
/// it.
inline DType ShareType(Types& t, int inputs, int outputs, int but = -1) {
  DType dtype = t.out(0);
  for (int i = inputs - 1; i >= 0; --i) {
    if (i != but && t.in(i) != DType::kUnknown) dtype = t.in(i);
  }
  for (int i = 0; i < inputs; ++i) {
    if (i != but) t.SetIn(i, dtype);
  }
  for (int i = 0; i < outputs; ++i) t.SetOut(i, dtype);
  return dtype;
}

/// The dtypes of an operator whose last output is kept for its gradient, and those of the gradient,
/// which takes that as its last input.
template <typename Params>
void TypesWithKeptOutput(const Params&, Types& t) {
  const int kept = t.num_outputs() - 1;
  t.SetOut(kept, WideType(ShareType(t, t.num_inputs(), kept)));
}

template <typename Params>
void TypesWithKeptInput(const Params&, Types& t) {
  const int kept = t.num_inputs() - 1;
  t.SetIn(kept, WideType(ShareType(t, kept, t.num_outputs())));
}

}  // namespace plait::op::rnn
