// A C++ program with habits that a library must bear: host GRAPH PARAMS HABIT. It prints the
// output of each of its predictions on a line.

#include <plait/c_predict_api.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <locale>
#include <string>
#include <thread>
#include <vector>

namespace {

std::string graph, params;

std::string Read(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void Require(bool holds) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", MXGetLastError());
  std::_Exit(1);
}

void Predict() {
  const char* keys[] = {"data"};
  const uint32_t bounds[] = {0, 4}, shape[] = {1, 16, 12, 12};
  std::vector<float> data(16 * 12 * 12), output(5);
  for (size_t i = 0; i < data.size(); ++i) data[i] = static_cast<float>(i % 7) / 8;
  PredictorHandle handle;
  Require(MXPredCreate(graph.c_str(), params.data(), static_cast<int>(params.size()), 1, 0, 1, keys,
                       bounds, shape, &handle) == 0);
  Require(MXPredSetInput(handle, "image", data.data(), data.size()) == -1);
  Require(std::string(MXGetLastError()).find("no argument 'image'") != std::string::npos);
  Require(MXPredSetInput(handle, "data", data.data(), data.size()) == 0);
  Require(MXPredForward(handle) == 0);
  Require(MXPredGetOutput(handle, 0, output.data(), output.size()) == 0);
  Require(MXPredFree(handle) == 0);
  for (const float value : output) std::printf("%.9g ", value);
  std::printf("\n");
}

struct LastWord {
  ~LastWord() { Predict(); }
};

/// Writes 1234.5 as "1.234,5".
struct GermanNumbers : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  graph = Read(argv[1]);
  params = Read(argv[2]);
  const std::string habit = argv[3];
  if (habit == "locale") {
    std::locale::global(std::locale(std::locale(), new GermanNumbers));
    Predict();
  }
  if (habit == "static") {
    static const LastWord last;
  }
  if (habit == "thread_local") {
    std::thread([] {
      thread_local const LastWord last;
      Predict();
    }).join();
  } else {
    Predict();
  }
}
