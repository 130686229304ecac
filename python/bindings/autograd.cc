// Recording, and the backward pass.

#include <optional>

#include "ndarray/autograd/backward.h"
#include "python/bindings/sparse.h"
#include "symbolic/recorded.h"

namespace plait::python {
namespace {

using autograd::Mode;
using Heads = std::vector<std::pair<Tracked*, std::optional<Tracked*>>>;

std::vector<autograd::Head> ToHeads(const Heads& pairs) {
  std::vector<autograd::Head> heads;
  heads.reserve(pairs.size());
  for (const auto& [value, gradient] : pairs) {
    heads.push_back({*value, gradient ? **gradient : Tracked()});
  }
  return heads;
}

/// Only Python's objects and calls hold a tape, so this is used and dropped under its lock.
class PythonFunction final : public autograd::Function {
 public:
  PythonFunction(std::string name, py::object backward)
      : name_(std::move(name)), backward_(std::move(backward)) {}

  std::string Name() const override { return name_; }

  std::vector<NDArray> Backward(const std::vector<NDArray>& output_gradients) override {
    const py::list results = backward_(output_gradients);
    std::vector<NDArray> gradients;
    for (const py::handle x : results)
      gradients.push_back(x.is_none() ? NDArray() : x.cast<NDArray>());
    return gradients;
  }

 private:
  const std::string name_;
  const py::object backward_;
};

std::vector<Tracked> RecordPythonFunction(std::string name, py::object backward,
                                          const std::vector<Tracked*>& inputs,
                                          const std::vector<NDArray>& outputs,
                                          const std::vector<NDArray>& saved) {
  auto function = std::make_shared<PythonFunction>(std::move(name), std::move(backward));
  const autograd::Results results = RecordFunction(std::move(function), inputs, outputs, saved);
  return {results.begin(), results.end()};
}

}  // namespace

void BindAutograd(py::module_& module) {
  module.def("is_recording", [] { return Mode::Current().is_recording; });
  module.def("is_training", [] { return Mode::Current().is_training; });
  module.def("set_recording",
             [](bool on) { return std::exchange(Mode::Current().is_recording, on); });
  module.def("set_training",
             [](bool on) { return std::exchange(Mode::Current().is_training, on); });

  module.def("mark", [](Tracked& array, const NDArray& gradient, int request) {
    array.Mark(gradient, static_cast<Req>(request));
  });
  module.def("unmark", [](Tracked& array) { array = Tracked(array.array()); });
  module.def("gradient_of", GradientOf);
  module.def("detached", [](const NDArray& array) { return array; });

  module.def("backward", [](const Heads& heads, bool retain_graph, bool is_train) {
    autograd::RunBackward(ToHeads(heads), {retain_graph, is_train});
  });
  module.def("gradients", [](const Heads& heads, const std::vector<Tracked*>& variables,
                             bool retain_graph, bool is_train, bool create_graph) {
    return autograd::Gradients(ToHeads(heads), variables, {retain_graph, is_train}, create_graph);
  });
  module.def("record_function", RecordPythonFunction);
  module.def("recorded_symbol",
             [](const Tracked& array) { return RecordedSymbol(array.origin()); });
}

}  // namespace plait::python
