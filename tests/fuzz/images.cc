// Any bytes either make an example or raise an `Error`. Their hash chooses the augmentations.
// scripts/fuzz builds and runs this.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "io/augment/augmenter.h"
#include "io/image/decode.h"

namespace {

using namespace plait::io;  // NOLINT(google-build-using-namespace)

constexpr const char* kChoices[][2] = {
    {"resize", "5"},           {"pad", "9"},
    {"rand_crop", "1"},        {"rand_mirror", "1"},
    {"inter_method", "10"},    {"max_rotate_angle", "180"},
    {"max_shear_ratio", "3"},  {"min_random_scale", "0.01"},
    {"max_random_scale", "9"}, {"max_aspect_ratio", "0.99"},
    {"min_img_size", "40"},    {"contrast", "2"},
    {"random_h", "200"},       {"random_s", "300"},
};

/// Spares the time that a header of a few bytes can ask for.
void RequireSmall(std::string_view file) {
  const auto choose = [](Size size) {
    PLAIT_CHECK(size.width * size.height <= 1 << 16, "too large");
    return Region{0, 0, 1, 1};
  };
  ImagePart part;
  DecodePart(file, {1, choose, /*is_known_sound=*/true}, part);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  const std::string_view file(bytes, size);
  Draws draws({static_cast<int64_t>(std::hash<std::string_view>()(file))});
  std::map<std::string, std::string> options;
  for (const auto& [name, value] : kChoices) {
    if (draws.Integer(0, 2) == 0) options[name] = value;
  }
  const plait::Shape shape{draws.Coin() ? 1 : 3, draws.Integer(1, 20), draws.Integer(1, 40)};
  const Augmenter augmenter(AugmentOptions::Parse(options), shape, plait::DType::kUint8, {});
  std::vector<std::byte> example(shape.size());
  try {
    RequireSmall(file);
    augmenter.Make(file, draws.Coin(), draws, example.data());
  } catch (const plait::Error&) {  // A refusal is a right answer.
  }
  return 0;
}
