// Calls into Python: custom operators, pushed functions and warnings.

#include "base/warning.h"
#include "ndarray/array_kernel.h"
#include "ndarray/custom.h"
#include "ndarray/random.h"
#include "python/bindings/interpreter.h"

namespace plait::python {
namespace {

template <typename T>
std::vector<T> ToVector(Span<const T> items) {
  return {items.begin(), items.end()};
}

std::vector<int> Codes(Span<const Req> requests) {
  std::vector<int> codes(requests.size());
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<int>(requests[i]);
  return codes;
}

/// Forwards to an instance of `plait.operator._Instance`.
class PythonOperator final : public CustomOperator {
 public:
  static std::shared_ptr<CustomOperator> Make(const Attrs& attrs) {
    const Entry entry;
    const py::module_ module = py::module_::import("plait.operator");
    return std::make_shared<PythonOperator>(entry.Call(module, "_Instance", attrs));
  }

  static bool IsRegistered(const std::string& op_type) {
    const Entry entry;
    return py::module_::import("plait.operator").attr("_registered").contains(op_type);
  }

  explicit PythonOperator(py::object instance) : instance_(Share(std::move(instance))) {}

  Signature Describe() const override {
    const Entry entry;
    using Names = std::vector<std::string>;
    auto [arguments, states, outputs] =
        entry.Call(instance_.get(), "describe").cast<std::tuple<Names, Names, Names>>();
    return {std::move(arguments), std::move(states), std::move(outputs)};
  }

  void Infer(Shapes& shapes) const override { InferBy("infer_shapes", shapes); }
  void Infer(Types& types) const override { InferBy("infer_types", types); }

  void Forward(bool is_train, Span<const Req> requests, Arrays inputs, Arrays outputs) override {
    const Entry entry;
    entry.Call(instance_.get(), "forward", is_train, Codes(requests), ToVector(inputs),
               ToVector(outputs));
  }

  void Backward(Span<const Req> requests, Arrays inputs, Arrays outputs, Arrays output_gradients,
                Arrays argument_gradients) override {
    const Entry entry;
    entry.Call(instance_.get(), "backward", Codes(requests), ToVector(inputs), ToVector(outputs),
               ToVector(output_gradients), ToVector(argument_gradients));
  }

 private:
  /// The method returns what it knows of the inputs and then of the outputs, or None for nothing.
  template <typename Fact>
  void InferBy(const char* method, Inference<Fact>& facts) const {
    const Entry entry;
    int index = 0;
    for (const py::handle fact : entry.Call(instance_.get(), method, ToVector(facts.inputs()))) {
      const int output = index - facts.num_inputs();
      if (!fact.is_none())
        output < 0 ? facts.SetIn(index, fact.cast<Fact>())
                   : facts.SetOut(output, fact.cast<Fact>());
      ++index;
    }
  }

  const SharedObject instance_;
};

/// With a `key`, the function's random numbers follow from that, and it takes none of the
/// program's.
void PushFunction(py::object function, std::vector<NDArray> arrays, size_t num_reads,
                  std::string label, std::optional<std::pair<uint64_t, uint64_t>> key) {
  SmallVector<Var, 6> reads;
  SmallVector<Var, 6> writes;
  TaskOptions options;
  for (const NDArray& array : arrays) {
    if (reads.size() >= num_reads) writes.push_back(array.var());
    reads.push_back(array.var());
    options.bytes += array.nbytes();
  }
  auto kept_label = std::make_unique<std::string>(std::move(label));
  options.name = "python";
  options.label = kept_label->c_str();
  const RandomKey random = key ? RandomKey{key->first, key->second} : ReserveRandomKey();
  auto task = [function = Share(std::move(function)), arrays = std::move(arrays),
               label = std::move(kept_label), random] {
    try {
      WithStandIns(arrays, random, [&](Span<const NDArray> stand_ins) {
        const Entry entry;
        entry.Call(function.get(), "__call__", ToVector(stand_ins));
      });
    } catch (const Error& error) {
      Fail("[push] function '", *label, "': ", error.what());
    }
  };
  Engine::Default().PushBlocking(std::move(task), reads, writes, options);
}

// A warning that is set to be an error keeps its own type, so this does without `Entry::Call`.
void WarnInPython(const std::string& message) {
  const Entry entry;
  py::module_::import("plait._warnings").attr("warn")(py::bytes(message));
}

}  // namespace

void BindCallbacks(py::module_& module) {
  SetCustomFactory(PythonOperator::Make, PythonOperator::IsRegistered);
  SetWarningHandler(WarnInPython);
  module.def("push", PushFunction);
}

}  // namespace plait::python
