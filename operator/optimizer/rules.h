// The rules of the optimizer steps. Each returns its result, as a rule the new weight, and changes
// its `kStates` values of state. `T` is float or double, and `V` is `T` or a vector of it.
//
// A rule is made on the host. Before its first use, the device calls `r.Fetch()` on its own copy.
//
// There is no include guard: `step.cc` includes this once for each instruction set. `step.cu`
// includes it for the GPU.

#define PLAIT_INLINE_ON_BOTH [[gnu::always_inline]] PLAIT_HOST_DEVICE

/// Limits magnitudes, unless its bound is negative. NaN passes through.
template <typename T>
struct Clipper {
  explicit Clipper(const Scalar& given)
      : bound(given.As<T>() >= 0 ? given.As<T>() : std::numeric_limits<T>::infinity()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V x) const {
    return Select(x > bound, V(bound), Select(x < -bound, V(-bound), x));
  }

  T bound;
};

/// A running mean that keeps the share `kept` of its past.
template <typename T>
struct Average {
  explicit Average(const Scalar& given) : kept(given.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V& mean, V x) const {
    return mean = mean * kept + x * (1 - kept);
  }

  /// How much of the mean is data, and not the zero that it started from, after `steps`.
  T Filled(int64_t steps) const { return static_cast<T>(1 - std::pow(double{kept}, steps)); }

  T kept;
};

/// 0 for NaN.
template <typename T, typename V>
PLAIT_INLINE_ON_BOTH inline V SignOf(V x) {
  return Select(x > T(0), V(1), Select(x < T(0), V(-1), V(0)));
}

template <typename T>
struct Rates {
  explicit Rates(const Step& step)
      : lr(step.fields.lr.As<T>()),
        wd(step.fields.wd.As<T>()),
        rescale(step.fields.rescale_grad.As<T>()),
        clip(step.fields.clip_gradient),
        stored_lr(static_cast<const T*>(step.lr)),
        stored_wd(static_cast<const T*>(step.wd)),
        stored_rescale(static_cast<const T*>(step.rescale_grad)) {}

  PLAIT_HOST_DEVICE void Fetch() {
    if (stored_lr != nullptr) lr = *stored_lr;
    if (stored_wd != nullptr) wd = *stored_wd;
    if (stored_rescale != nullptr) rescale = *stored_rescale;
  }

  // The rules differ in whether weight decay is part of the gradient, and whether it is clipped.
  template <typename V>
  PLAIT_INLINE_ON_BOTH V Clipped(V grad) const {
    return clip(grad * rescale);
  }
  template <typename V>
  PLAIT_INLINE_ON_BOTH V ClippedThenDecayed(V grad, V weight) const {
    return Clipped(grad) + weight * wd;
  }
  template <typename V>
  PLAIT_INLINE_ON_BOTH V DecayedThenClipped(V grad, V weight) const {
    return clip(grad * rescale + weight * wd);
  }

  T lr, wd, rescale;
  Clipper<T> clip;
  const T *stored_lr, *stored_wd, *stored_rescale;
};

/// Those of LARS, which scales the rate so that a move is the share `eta` of the weight's length.
template <typename T>
struct LayerRates : Rates<T> {
  explicit LayerRates(const Step& step)
      : Rates<T>(step),
        eta(step.fields.eta.As<T>()),
        epsilon(step.fields.epsilon.As<T>()),
        weight_norm(static_cast<const T*>(step.weight_norm)),
        grad_norm(static_cast<const T*>(step.direction_norm)) {}

  PLAIT_HOST_DEVICE void Fetch() {
    const T w = *weight_norm;
    const T g = *grad_norm * Abs(this->rescale);
    if (w > 0 && g > 0) this->lr *= eta * w / (g + this->wd * w + epsilon);
  }

  T eta, epsilon;
  const T *weight_norm, *grad_norm;
};

template <typename T, typename R = Rates<T>>
struct Sgd {
  static constexpr int kStates = 0;
  explicit Sgd(const Step& step) : r(step) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V*) const {
    return weight - r.ClippedThenDecayed(grad, weight) * r.lr;
  }

  R r;
};

template <typename T, bool kLooksAhead, typename R = Rates<T>>
struct Momentum {
  static constexpr int kStates = 1;
  explicit Momentum(const Step& step) : r(step), momentum(step.fields.momentum.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    V& mom = state[0];
    const V descent = r.ClippedThenDecayed(grad, weight) * r.lr;
    mom = mom * momentum - descent;
    return weight + (kLooksAhead ? mom * momentum - descent : mom);
  }

  R r;
  T momentum;
};

/// The velocity takes its decay from the new weight, as it does when MXNet updates in place.
template <typename T>
struct LateNesterov : Momentum<T, true> {
  using Momentum<T, true>::Momentum;

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    const V after = Momentum<T, true>::operator()(weight, grad, state);
    state[0] = state[0] - (after - weight) * (this->r.wd * this->r.lr);
    return after;
  }
};

/// Corrects the gradient for how far the weight has moved since the last step began.
template <typename T, bool kHasMomentum>
struct Delayed {
  static constexpr int kStates = kHasMomentum ? 2 : 1;
  explicit Delayed(const Step& step)
      : r(step), momentum(step.fields.momentum.As<T>()), lambda(step.fields.lamda.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    V& previous = state[kStates - 1];
    const V g = r.Clipped(grad);
    V move = (g + weight * r.wd + g * g * (weight - previous) * lambda) * -r.lr;
    if constexpr (kHasMomentum) move = state[0] = state[0] * momentum + move;
    previous = weight;
    return weight + move;
  }

  Rates<T> r;
  T momentum, lambda;
};

template <typename T>
struct SignSgd {
  static constexpr int kStates = 0;
  explicit SignSgd(const Step& step) : r(step) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V*) const {
    return weight - (SignOf<T>(grad) + weight * r.wd) * r.lr;
  }

  Rates<T> r;
};

template <typename T>
struct Signum {
  static constexpr int kStates = 1;
  explicit Signum(const Step& step)
      : r(step), average(step.fields.momentum), decay(step.fields.wd_lh.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    const V mom = average(state[0], -r.ClippedThenDecayed(grad, weight));
    return weight + (SignOf<T>(mom) - weight * decay) * r.lr;
  }

  Rates<T> r;
  Average<T> average;
  T decay;
};

template <typename T>
struct AdaGrad {
  static constexpr int kStates = 1;
  explicit AdaGrad(const Step& step) : r(step), epsilon(step.fields.epsilon.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    V& history = state[0];
    const V g = r.Clipped(grad);
    history = history + g * g;
    return weight - (g / Sqrt(history + epsilon) + weight * r.wd) * r.lr;
  }

  Rates<T> r;
  T epsilon;
};

template <typename T>
struct AdaDelta {
  static constexpr int kStates = 2;
  explicit AdaDelta(const Step& step)
      : r(step), average(step.fields.rho), epsilon(step.fields.epsilon.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    const V g = r.Clipped(grad);
    const V delta = g * Sqrt((state[1] + epsilon) / (average(state[0], g * g) + epsilon));
    average(state[1], delta * delta);
    return weight - (delta + weight * r.wd);
  }

  Rates<T> r;
  Average<T> average;
  T epsilon;
};

/// If centred, it divides by the gradient's deviation from its mean, and has momentum.
template <typename T, bool kIsCentred>
struct RmsProp {
  static constexpr int kStates = kIsCentred ? 3 : 1;
  explicit RmsProp(const Step& step)
      : r(step),
        average(step.fields.gamma1),
        momentum(step.fields.gamma2.As<T>()),
        epsilon(step.fields.epsilon.As<T>()),
        clip_weight(step.fields.clip_weights) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    const V g = r.DecayedThenClipped(grad, weight);
    const V square = average(state[0], g * g);
    if constexpr (kIsCentred) {
      const V mean = average(state[1], g);
      V& delta = state[2];
      delta = delta * momentum - g * r.lr / Sqrt(square - mean * mean + epsilon);
      return clip_weight(weight + delta);
    } else {
      return clip_weight(weight - g * r.lr / Sqrt(square + epsilon));
    }
  }

  Rates<T> r;
  Average<T> average;
  T momentum, epsilon;
  Clipper<T> clip_weight;
};

template <typename T>
struct Ftrl {
  static constexpr int kStates = 2;
  explicit Ftrl(const Step& step)
      : r(step), lambda(step.fields.lamda1.As<T>()), beta(step.fields.beta.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    V& z = state[0];
    V& n = state[1];
    const V g = r.Clipped(grad);
    const V old_root = Sqrt(n);
    n = n + g * g;
    z = z + g - (Sqrt(n) - old_root) * weight / r.lr;
    const V shrunk = (SignOf<T>(z) * lambda - z) / ((Sqrt(n) + beta) / r.lr + r.wd);
    return Select(Abs(z) <= lambda, V(0), shrunk);
  }

  Rates<T> r;
  T lambda, beta;
};

/// The running means of a gradient and of its square.
template <typename T>
struct Moments {
  explicit Moments(const StepFields& p)
      : first(p.beta1), second(p.beta2), epsilon(p.epsilon.As<T>()) {}

  /// Moves both, and gives the first over the root of the second, after scaling each.
  template <typename V>
  PLAIT_INLINE_ON_BOTH V Direction(V g, V* state, T first_scale = 1, T second_scale = 1) const {
    return first(state[0], g) * first_scale /
           (Sqrt(second(state[1], g * g) * second_scale) + epsilon);
  }

  Average<T> first, second;
  T epsilon;
};

template <typename T>
struct Ftml {
  static constexpr int kStates = 3;
  explicit Ftml(const Step& step)
      : r(step),
        m(step.fields),
        first_filled(m.first.Filled(step.fields.t)),
        second_filled(m.second.Filled(step.fields.t)) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    V& d = state[0];
    V& z = state[2];
    const V g = r.DecayedThenClipped(grad, weight);
    const V kept = d * m.first.kept;
    d = (Sqrt(m.second(state[1], g * g) / second_filled) + m.epsilon) * (first_filled / r.lr);
    z = m.first(z, g) - (d - kept) * weight;
    return -z / d;
  }

  Rates<T> r;
  Moments<T> m;
  T first_filled, second_filled;
};

template <typename T>
struct Adam {
  static constexpr int kStates = 2;
  explicit Adam(const Step& step) : r(step), m(step.fields) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    return weight - m.Direction(r.DecayedThenClipped(grad, weight), state, r.lr);
  }

  Rates<T> r;
  Moments<T> m;
};

template <typename T>
struct AdamW {
  static constexpr int kStates = 2;
  explicit AdamW(const Step& step) : r(step), m(step.fields), eta(step.fields.eta.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    // That is how loss scaling says that the gradients overflowed.
    if (r.rescale == 0 || !std::isfinite(r.rescale)) return weight;
    return weight - (m.Direction(r.Clipped(grad), state, r.lr) + weight * r.wd) * eta;
  }

  Rates<T> r;
  Moments<T> m;
  T eta;
};

template <typename T>
struct Adamax {
  static constexpr int kStates = 2;
  explicit Adamax(const Step& step)
      : r(step), average(step.fields.beta1), fade(step.fields.beta2.As<T>()) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    V& peak = state[1];
    const V g = r.DecayedThenClipped(grad, weight);
    const V mean = average(state[0], g);
    peak = Max(peak * fade, Abs(g));
    return weight - Select(peak <= T(0), V(0), mean * r.lr / peak);
  }

  Rates<T> r;
  Average<T> average;
  T fade;
};

template <typename T>
struct Nadam {
  static constexpr int kStates = 2;
  explicit Nadam(const Step& step)
      : r(step),
        m(step.fields),
        grad_share(step.fields.grad_share.As<T>()),
        mean_share(step.fields.mean_share.As<T>()),
        second_scale(1 / m.second.Filled(step.fields.t)) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    const V g = r.DecayedThenClipped(grad, weight);
    const V ahead = g * grad_share + m.first(state[0], g) * mean_share;
    return weight - ahead * r.lr / (Sqrt(m.second(state[1], g * g) * second_scale) + m.epsilon);
  }

  Rates<T> r;
  Moments<T> m;
  T grad_share, mean_share, second_scale;
};

/// Gives the direction that `LambMove` then takes as its gradient.
template <typename T>
struct LambDirection {
  static constexpr int kStates = 2;
  explicit LambDirection(const Step& step)
      : r(step),
        m(step.fields),
        first_scale(step.fields.bias_correction ? 1 / m.first.Filled(step.fields.t) : 1),
        second_scale(step.fields.bias_correction ? 1 / m.second.Filled(step.fields.t) : 1) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V grad, V* state) const {
    return m.Direction(r.Clipped(grad), state, first_scale, second_scale) + weight * r.wd;
  }

  Rates<T> r;
  Moments<T> m;
  T first_scale, second_scale;
};

/// The learning rate at which a move is that share of the weight's length.
template <typename T>
struct TrustedRate {
  explicit TrustedRate(const Step& step)
      : lr(step.fields.lr.As<T>()),
        least(step.fields.lower_bound.As<T>()),
        most(step.fields.upper_bound.As<T>()),
        weight_norm(static_cast<const T*>(step.weight_norm)),
        direction_norm(static_cast<const T*>(step.direction_norm)) {}

  PLAIT_HOST_DEVICE void Fetch() {
    T length = *weight_norm;
    if (least >= 0) length = Max(length, least);
    if (most >= 0) length = Min(length, most);
    if (length != 0 && *direction_norm != 0) lr *= length / *direction_norm;
  }

  T lr, least, most;
  const T *weight_norm, *direction_norm;
};

template <typename T>
struct LambMove {
  static constexpr int kStates = 0;
  explicit LambMove(const Step& step) : r(step) {}

  template <typename V>
  PLAIT_INLINE_ON_BOTH V operator()(V weight, V direction, V*) const {
    return weight - direction * r.lr;
  }

  TrustedRate<T> r;
};

/// Calls `body` with the step's rule.
template <typename T, typename Body>
void WithRule(const Step& step, Body body) {
  switch (step.rule) {
    case StepRule::kSgd:
      return body(Sgd<T>(step));
    case StepRule::kMomentum:
      return body(Momentum<T, false>(step));
    case StepRule::kNesterov:
      return body(Momentum<T, true>(step));
    case StepRule::kLateNesterov:
      return body(LateNesterov<T>(step));
    case StepRule::kLars:
      return body(Sgd<T, LayerRates<T>>(step));
    case StepRule::kLarsMomentum:
      return body(Momentum<T, false, LayerRates<T>>(step));
    case StepRule::kDelayed:
      return body(Delayed<T, false>(step));
    case StepRule::kDelayedMomentum:
      return body(Delayed<T, true>(step));
    case StepRule::kSignSgd:
      return body(SignSgd<T>(step));
    case StepRule::kSignum:
      return body(Signum<T>(step));
    case StepRule::kAdaGrad:
      return body(AdaGrad<T>(step));
    case StepRule::kAdaDelta:
      return body(AdaDelta<T>(step));
    case StepRule::kRmsProp:
      return body(RmsProp<T, false>(step));
    case StepRule::kCentredRmsProp:
      return body(RmsProp<T, true>(step));
    case StepRule::kFtrl:
      return body(Ftrl<T>(step));
    case StepRule::kFtml:
      return body(Ftml<T>(step));
    case StepRule::kAdam:
      return body(Adam<T>(step));
    case StepRule::kAdamW:
      return body(AdamW<T>(step));
    case StepRule::kAdamax:
      return body(Adamax<T>(step));
    case StepRule::kNadam:
      return body(Nadam<T>(step));
    case StepRule::kLambDirection:
      return body(LambDirection<T>(step));
    case StepRule::kLambMove:
      return body(LambMove<T>(step));
  }
}
