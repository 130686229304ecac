// Any text either raises an `Error`, or gives a graph that can be saved, loaded again and put
// through inference. scripts/fuzz builds and runs this.

#include <random>

#include "base/warning.h"
#include "symbolic/json.h"
#include "symbolic/pass/passes.h"
#include "tests/fuzz/refusal.h"

namespace plait {
namespace {

void Infer(const Symbol& symbol) {
  Graph graph(symbol);
  for (const Graph::Variable& variable : graph.variables) {
    if (variable.name == "data") graph.values[variable.value] = {{2, 3, 8, 8}, DType::kFloat32};
  }
  pass::InferShapes(graph);
  pass::InferTypes(graph);
  pass::CheckInputs(graph);
}

void Exercise(std::string_view text) {
  std::optional<Symbol> symbol;
  std::string saved;
  MayRefuse([&] {
    symbol = FromJson(text, "the input");
    saved = ToJson(*symbol);
  });
  if (saved.empty()) return;
  FromJson(saved, "the saved copy");
  MayRefuse([&] { Infer(*symbol); });
}

/// Replaces the value of one member that is a string, so that the text stays JSON.
void ReplaceValue(std::string& text, std::minstd_rand& random) {
  static const std::vector<std::string> kOperators = Op::Names();
  static const std::vector<std::string> kNumbers = {"0",
                                                    "1",
                                                    "2",
                                                    "3",
                                                    "-1",
                                                    "-2",
                                                    "-4",
                                                    "7",
                                                    "None",
                                                    "65536",
                                                    "2147483647",
                                                    "-2147483648",
                                                    "4611686018427387904",
                                                    "9223372036854775807",
                                                    "-9223372036854775808"};
  const auto pick = [&](const auto& items) { return items[random() % items.size()]; };

  const size_t colon = text.find("\": \"", random() % (text.size() + 1));
  const size_t end = colon == std::string::npos ? colon : text.find('"', colon + 4);
  if (end == std::string::npos) return;
  std::vector<std::string> items(random() % 5);
  for (std::string& item : items) item = pick(kNumbers);
  std::string value = random() % 2 == 0 ? pick(kNumbers) : "(" + StrJoin(items) + ")";
  if (colon >= 2 && text.compare(colon - 2, 2, "op") == 0) value = pick(kOperators);
  text.replace(colon + 4, end - colon - 4, value);
}

}  // namespace
}  // namespace plait

extern "C" size_t LLVMFuzzerMutate(char* bytes, size_t size, size_t room);

// Changes to bytes alone seldom get past the parser.
extern "C" size_t LLVMFuzzerCustomMutator(char* bytes, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 2 == 0) return LLVMFuzzerMutate(bytes, size, room);
  std::string text(bytes, size);
  plait::ReplaceValue(text, random);
  return text.copy(bytes, room);
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  plait::SetWarningHandler([](const std::string&) {});
  plait::Exercise({bytes, size});
  return 0;
}
