// Cropping and flipping images.

#include <algorithm>
#include <cstring>

#include "operator/for_each.h"
#include "operator/image/images.h"
#include "operator/primitives.h"
#include "operator/random/philox.h"

namespace plait::op {
namespace {

struct CropParams : dmlc::Parameter<CropParams> {
  int64_t x;
  int64_t y;
  int64_t width;
  int64_t height;
  PLAIT_PARAMS(CropParams) {
    DMLC_DECLARE_FIELD(x).set_lower_bound(0).describe("The first column.");
    DMLC_DECLARE_FIELD(y).set_lower_bound(0).describe("The first row.");
    DMLC_DECLARE_FIELD(width).set_lower_bound(1).describe("The number of columns.");
    DMLC_DECLARE_FIELD(height).set_lower_bound(1).describe("The number of rows.");
  }
};

Shape CropShape(const CropParams& p, const Shape& shape) {
  const Images images(shape);
  PLAIT_CHECK(p.width <= images.width - p.x && p.height <= images.height - p.y, "a window ",
              p.width, " wide and ", p.height, " high at x=", p.x, ", y=", p.y,
              " does not fit an image ", images.width, " wide and ", images.height, " high");
  return images.Each(p.height, p.width, images.channels);
}

Strided CropWindow(const CropParams& p, const Tensor& images) {
  const int rank = images.shape.rank();
  return Strided(images).Slice(rank - 3, p.y, p.height).Slice(rank - 2, p.x, p.width);
}

void CropKernel(const CropParams& p, const KernelCall& k) {
  Copy(k, CropWindow(p, k.in[0]), k.out[0]);
}

void CropGradKernel(const CropParams& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  Copy(k, k.in[0], CropWindow(p, k.out[0]));
}

PLAIT_OP(_image_crop, CropParams)
    .Doc("Cuts a window out of each image.")
    .Input("data", kImagesDoc)
    .OutputShape(CropShape)
    .Gradient([](const CropParams&, Backward& b) -> Exprs {
      return {Call("_crop_images_grad", {b.dy(), b.x()}, b.attrs())};
    })
    .Portable(CropKernel, kTakesHalves);

PLAIT_OP(_crop_images_grad, CropParams)
    .Doc("Puts windows back into images of zeros.")
    .Input("grad", "The windows.")
    .Input("data", "Gives the shape.", Port::kShapeOnly)
    .InferShape([](const CropParams& p, Shapes& s) {
      s.Tie(1, 0);
      if (s.in(1).known()) s.SetIn(0, CropShape(p, s.in(1)));
    })
    .Gradient([](const CropParams&, Backward& b) -> Exprs {
      return {Call("_image_crop", {b.dy()}, b.attrs())};
    })
    .Portable(CropGradKernel, kTakesHalves);

/// The pixels that one call of a flip's body moves. Enough to repay finding them, but a GPU needs
/// many calls.
#ifdef PLAIT_GPU_SIDE
constexpr int64_t kRun = 32;
#else
constexpr int64_t kRun = 1024;
#endif

/// Copies `count` pixels, of which `from` is the last.
template <typename T>
PLAIT_HOST_DEVICE void CopyBackwards(const T* from, T* to, int64_t count, int64_t channels) {
  for (int64_t i = 0; i < count; ++i, from -= channels, to += channels) {
    if (channels == 3) {
      std::memcpy(to, from, 3 * sizeof(T));
    } else {
      for (int64_t c = 0; c < channels; ++c) to[c] = from[c];
    }
  }
}

struct Flip {
  bool sideways;
  /// Marks the images to flip. Null stands for all.
  const uint8_t* chosen = nullptr;
};

template <typename T>
void FlipKernel(Flip flip, const KernelCall& k) {
  const Images images(k.in[0].shape);
  const int64_t height = images.height;
  const int64_t width = images.width;
  const int64_t channels = images.channels;
  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t row, int64_t run) {
    const int64_t first = run * kRun;
    const int64_t count = width - first < kRun ? width - first : kRun;
    const int64_t mirrored_row = row + height - 1 - 2 * (row % height);
    const bool flips = flip.chosen == nullptr || flip.chosen[row / height] != 0;
    T* to = y + (row * width + first) * channels;
    if (flips && flip.sideways) {
      CopyBackwards(x + ((row + 1) * width - 1 - first) * channels, to, count, channels);
    } else {
      const T* from = x + ((flips ? mirrored_row : row) * width + first) * channels;
      std::memcpy(to, from, count * channels * sizeof(T));
    }
  };
  ForEach(k, {images.count * height, CeilDiv(width, kRun)}, body, std::min(kRun, width) * channels);
}

void Apply(Flip flip, const KernelCall& k) {
  if (k.out[0].size() > 0) PLAIT_BY_WIDTH(out[0], FlipKernel)(flip, k);
}

/// Tosses a coin for each image, into the second output.
const uint8_t* Toss(const KernelCall& k) {
  auto* chosen = k.out[1].data<uint8_t>();
  const CallKey key(k);
  ForEach(
      k, k.out[1].size(),
      PLAIT_BODY(int64_t image) { chosen[image] = RandomBlock(*key, image).words[0] & 1; });
  return chosen;
}

/// Ties the images to the first output, and gives the shape of one flag for each.
Shape InferFlags(Shapes& s) {
  s.Tie(0, 0);
  return s.in(0).known() ? Shape{Images(s.in(0)).count} : Shape::Unknown();
}

bool RegisterFlips(const std::string& direction, bool sideways) {
  const std::string fixed = "_image_flip_" + direction;
  const std::string doc =
      sideways ? "Swaps the left and the right" : "Swaps the top and the bottom";
  PLAIT_OP_BUILDER<NoParams>(fixed.c_str())
      .Doc((doc + " of each image.").c_str())
      .Input("data", kImagesDoc)
      .InferShape([](const NoParams&, Shapes& s) { InferFlags(s); })
      .Gradient([fixed](const NoParams&, Backward& b) -> Exprs { return {Call(fixed, {b.dy()})}; })
      .Dual([sideways](const NoParams&, const KernelCall& k) { Apply({sideways}, k); },
            kTakesHalves);

  const std::string of_chosen = "_flip_chosen_" + direction;
  PLAIT_OP_BUILDER<NoParams>(("_image_random_flip_" + direction).c_str())
      .Doc((doc + " of each image, or leaves it alone, with equal chances.").c_str())
      .Input("data", kImagesDoc)
      .Output("output", "The images.")
      .Output("chosen", "Whether each was flipped.")
      .VisibleOutputs([](const NoParams&) { return 1; })
      .InferShape([](const NoParams&, Shapes& s) { s.SetOut(1, InferFlags(s)); })
      .InferType([](const NoParams&, Types& t) {
        t.Tie(0, 0);
        t.SetOut(1, DType::kUint8);
      })
      .Gradient([of_chosen](const NoParams&, Backward& b) -> Exprs {
        return {Call(of_chosen, {b.dy(), b.y(1)})};
      })
      .Random()
      .Dual(
          [sideways](const NoParams&, const KernelCall& k) {
            Apply({sideways, Toss(k)}, k);
          },
          kTakesHalves);

  const auto kernel = [sideways](const NoParams&, const KernelCall& k) {
    Apply({sideways, k.in[1].data<uint8_t>()}, k);
  };
  PLAIT_OP_BUILDER<NoParams>(of_chosen.c_str())
      .Doc((doc + " of some images.").c_str())
      .Input("data", kImagesDoc)
      .Input("chosen", "Whether to flip each, as uint8.")
      .InferShape([](const NoParams&, Shapes& s) { s.SetIn(1, InferFlags(s)); })
      .InferType([](const NoParams&, Types& t) {
        t.Tie(0, 0);
        t.SetIn(1, DType::kUint8);
      })
      .Dual(kernel, kTakesHalves);
  return true;
}

const bool registered_flips = RegisterFlips("left_right", /*sideways=*/true) &&
                              RegisterFlips("top_bottom", /*sideways=*/false);

}  // namespace
}  // namespace plait::op
