// Classifies a picture of clothing with the demo's checkpoint, through the C predict API.
//
//   cc classify.c $(pkg-config --cflags --libs plait) -o classify
//   ./classify fashion-mnist-symbol.json fashion-mnist-0003.params picture.pgm [GPU]
//
// The picture is a binary PGM of 28 by 28 pixels, light on dark.

#include <errno.h>
#include <plait/c_predict_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSide = 28, kPixels = kSide * kSide, kClasses = 10, kCpu = 1, kGpu = 2 };

static const char* const kNames[kClasses] = {"T-shirt/top", "Trouser",   "Pullover", "Dress",
                                             "Coat",        "Sandal",    "Shirt",    "Sneaker",
                                             "Bag",         "Ankle boot"};

static void Fail(const char* subject, const char* cause) {
  fprintf(stderr, "%s: %s\n", subject, cause);
  exit(EXIT_FAILURE);
}

static void Check(int status) {
  if (status != 0) Fail("classify", MXGetLastError());
}

// Returns the bytes of a file, with a NUL after them.
static char* ReadFile(const char* path, int* size) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, 0, SEEK_END) != 0) Fail(path, strerror(errno));
  const long length = ftell(file);
  char* bytes = 0 <= length && length < INT32_MAX ? calloc(length + 1, 1) : NULL;
  rewind(file);
  if (bytes == NULL || fread(bytes, 1, length, file) != (size_t)length)
    Fail(path, "cannot be read");
  fclose(file);
  *size = (int)length;
  return bytes;
}

// Gives each pixel a value from 0 to 1, as in training.
static void ReadPicture(const char* path, float* pixels) {
  int size, width, height, white, header;
  char* bytes = ReadFile(path, &size);
  if (sscanf(bytes, "P5 %d %d %d%n", &width, &height, &white, &header) != 3 || width != kSide ||
      height != kSide || white != 255 || size != header + 1 + kPixels) {
    Fail(path, "not a binary PGM of 28 by 28 bytes");
  }
  for (int i = 0; i < kPixels; ++i) pixels[i] = (unsigned char)bytes[header + 1 + i] / 255.0F;
  free(bytes);
}

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5)
    Fail("Usage", "classify SYMBOL.json WEIGHTS.params PICTURE.pgm [GPU]");
  float pixels[kPixels];
  ReadPicture(argv[3], pixels);

  int json_size, params_size;
  char* json = ReadFile(argv[1], &json_size);
  char* params = ReadFile(argv[2], &params_size);
  const char* inputs[] = {"data"};
  const uint32_t bounds[] = {0, 4}, shape[] = {1, 1, kSide, kSide};
  PredictorHandle predictor;
  Check(MXPredCreate(json, params, params_size, argc == 5 ? kGpu : kCpu,
                     argc == 5 ? atoi(argv[4]) : 0, 1, inputs, bounds, shape, &predictor));
  free(json);
  free(params);

  float probabilities[kClasses];
  Check(MXPredSetInput(predictor, "data", pixels, kPixels));
  Check(MXPredForward(predictor));
  Check(MXPredGetOutput(predictor, 0, probabilities, kClasses));
  Check(MXPredFree(predictor));

  int best = 0;
  for (int i = 1; i < kClasses; ++i) {
    if (probabilities[i] > probabilities[best]) best = i;
  }
  printf("%s, with confidence %.1f%%\n", kNames[best], 100 * probabilities[best]);
  return EXIT_SUCCESS;
}
