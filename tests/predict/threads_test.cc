// Many callers of the C API, with no lock of their own.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <fstream>
#include <iterator>
#include <thread>
#include <vector>

#include "ndarray/array_file.h"
#include "ndarray/transfer.h"
#include "predict/c_predict_api.h"

namespace plait {
namespace {

constexpr int kThreads = 8;
constexpr int kInputs = 16;
constexpr uint32_t kInputSize = 4 * 6 * 6, kOutputSize = 8 * 2 * 2;

constexpr char kGraph[] = R"json({"nodes": [
  {"op": "null", "name": "data", "inputs": []},
  {"op": "null", "name": "weight", "inputs": []},
  {"op": "Convolution", "name": "conv", "inputs": [[0, 0], [1, 0]],
   "attrs": {"kernel": "(3, 3)", "num_filter": "8", "no_bias": "True"}},
  {"op": "Pooling", "name": "pool", "inputs": [[2, 0]],
   "attrs": {"kernel": "(2, 2)", "stride": "(2, 2)", "pool_type": "max"}}],
  "arg_nodes": [0, 1], "heads": [[3, 0]], "attrs": {"mxnet_version": ["int", 10901]}})json";

std::vector<float> Wave(size_t size, float frequency) {
  std::vector<float> values(size);
  for (size_t i = 0; i < size; ++i) values[i] = std::sin(frequency * static_cast<float>(i));
  return values;
}

std::vector<PredictorHandle> CreateHandles(int count, uint32_t batch) {
  const NDArray weight = NDArray::Empty({8, 4, 3, 3}, DType::kFloat32);
  Upload(Wave(weight.shape().size(), 0.7F).data(), weight);
  const std::string path = testing::TempDir() + "threads_test.params";
  SaveArrays(path, {{weight}, {"arg:weight"}});
  std::ifstream file(path, std::ios::binary);
  const std::string params(std::istreambuf_iterator<char>(file), {});

  const char* keys[] = {"data"};
  const uint32_t bounds[] = {0, 4}, shape[] = {batch, 4, 6, 6};
  std::vector<PredictorHandle> handles(count);
  EXPECT_EQ(MXPredCreateMultiThread(kGraph, params.data(), static_cast<int>(params.size()), 1, 0, 1,
                                    keys, bounds, shape, count, handles.data()),
            0)
      << MXGetLastError();
  return handles;
}

std::vector<float> Predict(PredictorHandle handle, const std::vector<float>& input) {
  std::vector<float> output(input.size() / kInputSize * kOutputSize);
  EXPECT_TRUE(MXPredSetInput(handle, "data", input.data(), input.size()) == 0 &&
              MXPredForward(handle) == 0 &&
              MXPredGetOutput(handle, 0, output.data(), output.size()) == 0)
      << MXGetLastError();
  return output;
}

/// Eight threads that swap handles must get the single-threaded results.
void CheckThreads(uint32_t batch, int predictions) {
  constexpr int kRounds = 10;
  std::vector<std::vector<float>> inputs(kInputs);
  std::vector<std::vector<float>> expected(kInputs);
  PredictorHandle alone = CreateHandles(1, batch)[0];
  for (int i = 0; i < kInputs; ++i) {
    inputs[i] = Wave(size_t{batch} * kInputSize, 0.1F * static_cast<float>(i + 1));
    expected[i] = Predict(alone, inputs[i]);
  }
  MXPredFree(alone);
  ASSERT_NE(expected[0], expected[1]);

  const std::vector<PredictorHandle> handles = CreateHandles(kThreads, batch);
  for (int round = 0; round < kRounds; ++round) {
    std::array<std::thread, kThreads> threads;
    for (int t = 0; t < kThreads; ++t) {
      threads[t] = std::thread([&, t] {
        for (int i = 0; i < predictions / kRounds / kThreads; ++i) {
          const int choice = (i + 3 * t) % kInputs;
          ASSERT_EQ(Predict(handles[(t + round) % kThreads], inputs[choice]), expected[choice]);
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
  for (PredictorHandle handle : handles) EXPECT_EQ(MXPredFree(handle), 0);
}

TEST(PredictThreads, LightPassesThatRunOnTheirCallers) { CheckThreads(1, 100'000); }
TEST(PredictThreads, PassesWithATaskForEachStep) { CheckThreads(2048, 400); }

}  // namespace
}  // namespace plait
