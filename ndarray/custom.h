#pragma once

// The operator `Custom`, whose description and body a host language supplies.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ndarray/ndarray.h"
#include "operator/op.h"

namespace plait {

/// One use of a custom operator. Its forward and backward passes may share state. Wherever inputs
/// are listed, the auxiliary states follow the arguments.
class CustomOperator {
 public:
  struct Signature {
    std::vector<std::string> arguments;
    std::vector<std::string> states;
    std::vector<std::string> outputs;
  };
  using Arrays = Span<const NDArray>;

  virtual ~CustomOperator() = default;

  virtual Signature Describe() const = 0;
  virtual void Infer(Shapes& shapes) const = 0;
  virtual void Infer(Types& types) const = 0;

  virtual void Forward(bool is_train, Span<const Req> requests, Arrays inputs, Arrays outputs) = 0;
  virtual void Backward(Span<const Req> requests, Arrays inputs, Arrays outputs,
                        Arrays output_gradients, Arrays argument_gradients) = 0;
};

/// Makes the operator that a node's attributes, `op_type` among them, ask for.
using CustomFactory = std::shared_ptr<CustomOperator> (*)(const Attrs& attrs);

/// Says whether the factory knows an `op_type`.
using CustomLookup = bool (*)(const std::string& op_type);

void SetCustomFactory(CustomFactory factory, CustomLookup lookup);

bool HasCustomOperator(const std::string& op_type);

}  // namespace plait
