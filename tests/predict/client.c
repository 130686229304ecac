// A program as people have written for MXNet: client GRAPH PARAMS. It prints one output, starts
// more passes, and exits without waiting for them or freeing its predictor.

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
// MXNet's own header needs those before it.
#include <mxnet/c_predict_api.h>

static char json[1 << 20], params[1 << 20];
static float data[16 * 64 * 64];

static int Read(const char* path, char* bytes) {
  FILE* file = fopen(path, "rb");
  return file != NULL ? (int)fread(bytes, 1, sizeof(json) - 1, file) : 0;
}

int main(int argc, char** argv) {
  const char* keys[] = {"data"};
  const uint32_t bounds[] = {0, 4}, shape[] = {1, 16, 64, 64}, size = sizeof(data) / sizeof(*data);
  float output[5];
  PredictorHandle handle;
  for (uint32_t i = 0; i < size; ++i) data[i] = (float)(i % 7);
  if (argc != 3 || !Read(argv[1], json) ||
      MXPredCreate(json, params, Read(argv[2], params), 1, 0, 1, keys, bounds, shape, &handle) ||
      MXPredSetInput(handle, "data", data, size) || MXPredForward(handle) ||
      MXPredGetOutput(handle, 0, output, 5)) {
    fprintf(stderr, "%s\n", MXGetLastError());
    return 1;
  }
  for (int i = 0; i < 5; ++i) printf("%.9g\n", output[i]);
  for (int i = 0; i < 100; ++i) MXPredForward(handle);
  return 0;
}
