#pragma once

// Changes to the colour of one pixel, and their gradients. A grey pixel has three equal channels.

#include "operator/elementwise/scalar_functions.h"
#include "operator/image/images.h"

namespace plait::op {

template <typename Real>
struct Rgb {
  PLAIT_HOST_DEVICE Real& operator[](int channel) { return levels[channel]; }
  PLAIT_HOST_DEVICE Real operator[](int channel) const { return levels[channel]; }

  /// By the weights of ITU-R BT.601, in a form that is exact for a grey pixel.
  PLAIT_HOST_DEVICE Real Gray() const {
    return levels[1] + Real(0.299) * (levels[0] - levels[1]) +
           Real(0.114) * (levels[2] - levels[1]);
  }
  template <typename F>
  PLAIT_HOST_DEVICE Rgb Map(F f) const {
    return {{f(levels[0]), f(levels[1]), f(levels[2])}};
  }
  PLAIT_HOST_DEVICE Real Sum() const { return levels[0] + levels[1] + levels[2]; }

  Real levels[3];
};

/// Multiplies the pixel's distance from `centre`. A factor of 1 changes no bit.
template <typename Real>
PLAIT_HOST_DEVICE inline Rgb<Real> Stretch(Rgb<Real> x, Real factor, Real centre) {
  return x.Map([=](Real level) { return level + (factor - 1) * (level - centre); });
}

/// The gradient of that, for a centre that is a pixel's grey, and a `total` of the gradients that
/// stretch from that grey.
template <typename Real>
PLAIT_HOST_DEVICE inline Rgb<Real> StretchGrad(Rgb<Real> dy, Real factor, Real total) {
  const Real of_gray = (1 - factor) * total;
  return {{factor * dy[0] + Real(0.299) * of_gray, factor * dy[1] + Real(0.587) * of_gray,
           factor * dy[2] + Real(0.114) * of_gray}};
}

/// A turn of the hue, which keeps the largest and the smallest level. Choices that follow the pixel
/// are made by arithmetic, since as branches they would mostly be mispredicted.
template <typename Real>
class HueTurn {
 public:
  PLAIT_HOST_DEVICE HueTurn(Rgb<Real> x, Real turns) {
    top_ = ((x[1] > x[0]) | (x[2] > x[0])) * (1 + (x[2] > x[1]));
    const Real after = x[After(top_)];
    const Real before = x[Before(top_)];
    least_ = Min(after, before);
    chroma_ = x[top_] - least_;
    lean_ = chroma_ > 0 ? (after - before) / chroma_ : 0;
    hue_ = 2 * top_ + lean_ + 6 * turns;
  }

  /// With `offset` added to each level.
  PLAIT_HOST_DEVICE Rgb<Real> Result(Real offset) const {
    const Rgb<Real> aways{{Away(0), Away(1), Away(2)}};
    return aways.Map([&](Real away) { return least_ + chroma_ * Share(away) + offset; });
  }

  PLAIT_HOST_DEVICE Rgb<Real> Grad(Rgb<Real> dy) const {
    if (!(chroma_ > 0)) return dy;
    Real of_chroma = 0;
    Real of_difference = 0;
    for (int c = 0; c < 3; ++c) {
      const Real away = Away(c);
      const Real slope = Abs(away) <= 1 || Abs(away) >= 2 ? 0 : away > 0 ? -1 : 1;
      of_chroma += dy[c] * (Share(away) - slope * lean_);
      of_difference += dy[c] * slope;
    }
    Rgb<Real> dx;
    dx[top_] = of_chroma;
    dx[After(top_)] = of_difference;
    dx[Before(top_)] = -of_difference;
    dx[lean_ > 0 ? Before(top_) : After(top_)] += dy.Sum() - of_chroma;
    return dx;
  }

 private:
  PLAIT_HOST_DEVICE static int After(int channel) { return channel + 1 - 3 * (channel == 2); }
  PLAIT_HOST_DEVICE static int Before(int channel) { return channel - 1 + 3 * (channel == 0); }

  /// How far the new hue is from a channel's own, from -3 to 3. `turns` is from 0 to 1.
  PLAIT_HOST_DEVICE Real Away(int channel) const {
    const Real away = hue_ - 2 * channel;
    return away + 6 * ((away < -3) - (away > 3) - (away > 9));
  }
  /// The part of the chroma that a channel so far away gets: all of it up to 1, and none from 2.
  PLAIT_HOST_DEVICE static Real Share(Real away) {
    const Real distance = std::abs(away);
    return (1 + std::abs(distance - 2) - std::abs(distance - 1)) / 2;
  }

  /// The largest channel.
  int top_;
  Real least_;
  Real chroma_;
  // Hues are in sixths of a turn: how far the old one is from that of `top_`, and the new one.
  Real lean_;
  Real hue_;
};

}  // namespace plait::op
