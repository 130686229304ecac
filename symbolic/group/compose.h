#pragma once

#include <string>
#include <vector>

#include "symbolic/symbol.h"

namespace plait::group {

/// While a step is built, every new node gets this note, with a value that is the step's own.
constexpr const char* kMadeInNote = "__made_in__";

/// What a function built from some placeholders, still joined to the graph around it.
struct Trace {
  Symbol results;
  Symbol placeholders;
  /// The value of `kMadeInNote`.
  std::string mark;
};

/// Cuts the step out of `trace`, and applies `op`, which holds it, to `inputs` and then to all that
/// the step takes from outside. Work that is the same at every step stays outside.
Symbol ApplyToStep(const Op& op, const std::string& name, Attrs attrs, Attrs notes,
                   std::vector<Symbol> inputs, const Trace& trace);

}  // namespace plait::group
