#pragma once

// The attributes that choose a recurrent cell's squashing functions.

#include <array>

#include "operator/params.h"
#include "operator/recurrent/cells.h"

namespace plait::op::rnn {

/// In the order of `Squash`.
constexpr std::array<const char*, 4> kSquashNames{"sigmoid", "tanh", "relu", "linear"};

constexpr auto kGateActDoc = "The function of the gates.";
constexpr auto kStateActDoc = "The function through which an LSTM shows its cell.";

inline void DescribeSquash(dmlc::parameter::FieldEntry<int>& field, Squash usual, const char* doc) {
  for (int i = 0; i < int{kSquashNames.size()}; ++i) field.add_enum(kSquashNames[i], i);
  field.set_default(usual).describe(doc);
}

}  // namespace plait::op::rnn
