// The arithmetic of the passes in `cells.h`. It is included inside a namespace, once for each
// instruction set and once for the GPU.
//
// `V` is a number or a vector, so choose by its value with `Select`, never with `if`. A `Place<T>`
// is one such item of a row: it reads an array with `Get(array, block)`, and writes with `Set`.

/// Gradients fade along a sequence, and many processors take a hundred times as long over subnormal
/// numbers. So what is about to become one, below 1e-31 in floats, is zero.
template <typename T, typename V>
PLAIT_HOST_DEVICE V Flushed(V x) {
  constexpr T kLeast = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();
  return Select(Abs(x) < V(kLeast), V(0), x);
}

template <typename V>
PLAIT_HOST_DEVICE V Squashed(int squash, V x) {
  if (squash == kSigmoid) return V(1) / (V(1) + Exp(-x));
  if (squash == kTanh) return Tanh(x);
  return squash == kRelu ? Select(x < V(0), V(0), x) : x;
}

/// Passes a gradient back through the squashing that gave `y`.
template <typename T, typename V>
PLAIT_HOST_DEVICE V Unsquashed(int squash, V y, V dy) {
  if (squash == kSigmoid) return Flushed<T>(dy * y * (V(1) - y));
  if (squash == kTanh) return Flushed<T>(dy * (V(1) - y * y));
  return Flushed<T>(squash == kRelu ? Select(y > V(0), dy, V(0)) : dy);
}

template <typename T, typename V>
PLAIT_HOST_DEVICE V Clipped(const CellClip& clip, V c) {
  if (!clip.is_on) return c;
  const V low = static_cast<T>(clip.low);
  const V high = static_cast<T>(clip.high);
  const V raised = clip.drops_nan ? Select(c >= low, c, low) : Select(c < low, low, c);
  return Select(raised > high, high, raised);
}

template <typename T>
using Value = typename Place<T>::Value;

template <typename T>
PLAIT_HOST_DEVICE Value<T> InputTerms(const GateTerms<T>& terms, const Place<T>& at, int block) {
  return at.Get(terms.input, block) + at.Get(terms.input_bias, block);
}

template <typename T>
PLAIT_HOST_DEVICE Value<T> HiddenTerms(const GateTerms<T>& terms, const Place<T>& at, int block) {
  return at.Get(terms.hidden, block) + at.Get(terms.hidden_bias, block);
}

template <typename T>
PLAIT_HOST_DEVICE Value<T> AllTerms(const GateTerms<T>& terms, const Place<T>& at, int block) {
  return InputTerms(terms, at, block) + HiddenTerms(terms, at, block);
}

template <typename T>
PLAIT_HOST_DEVICE void Carry(const Carried<T>& state, const Place<T>& at, Value<T> value) {
  value = Flushed<T>(value);
  at.Set(state.kept, 0, at.Get(state.old));
  at.Set(state.now, 0, value);
  at.Set(state.output, 0, value);
}

template <typename T>
PLAIT_HOST_DEVICE Value<T> Arriving(const CarriedBack<T>& gradient, const Place<T>& at) {
  return at.Get(gradient.later) + at.Get(gradient.output);
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const PlainForward<T>& pass, const Place<T>& at) {
  const Value<T> h = Squashed(pass.act, AllTerms(pass.terms, at, 0));
  at.Set(pass.gates, 0, h);
  Carry(pass.h, at, h);
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const PlainBackward<T>& pass, const Place<T>& at) {
  at.Set(pass.d_gates, 0, Unsquashed<T>(pass.act, at.Get(pass.gates), Arriving(pass.dh, at)));
}

/// `sum`, plus `x` as one of the three peepholes weighs it.
template <typename T>
PLAIT_HOST_DEVICE Value<T> Peeping(const LstmRule<T>& rule, const Place<T>& at, int hole,
                                   Value<T> sum, Value<T> x) {
  return rule.peepholes.data == nullptr ? sum : sum + at.Get(rule.peepholes, hole) * x;
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const LstmForward<T>& pass, const Place<T>& at) {
  using V = Value<T>;
  const LstmRule<T>& rule = pass.rule;
  const auto [act, gate_act, state_act] = rule.squashes;
  const V old = at.Get(pass.c.old);
  const V i = Squashed(gate_act, Peeping(rule, at, 0, AllTerms(pass.terms, at, 0), old));
  const V f = Squashed(gate_act, Peeping(rule, at, 1, AllTerms(pass.terms, at, 1), old));
  const V u = Squashed(act, AllTerms(pass.terms, at, 2));
  const V c = Clipped<T>(rule.clip, f * old + i * u);
  const V o = Squashed(gate_act, Peeping(rule, at, 2, AllTerms(pass.terms, at, 3), c));
  at.Set(pass.gates, 0, i);
  at.Set(pass.gates, 1, f);
  at.Set(pass.gates, 2, u);
  at.Set(pass.gates, 3, o);
  Carry(pass.c, at, c);
  Carry(pass.h, at, o * Squashed(state_act, c));
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const LstmBackward<T>& pass, const Place<T>& at) {
  using V = Value<T>;
  const LstmRule<T>& rule = pass.rule;
  const auto [act, gate_act, state_act] = rule.squashes;
  const V i = at.Get(pass.gates, 0);
  const V f = at.Get(pass.gates, 1);
  const V u = at.Get(pass.gates, 2);
  const V o = at.Get(pass.gates, 3);
  const V old = at.Get(pass.old_c);
  const V unclipped = f * old + i * u;
  const V c = Clipped<T>(rule.clip, unclipped);
  const V shown = Squashed(state_act, c);

  const V dh = Arriving(pass.dh, at);
  const V d_o = Unsquashed<T>(gate_act, o, dh * shown);
  V dc = Peeping(rule, at, 2, Arriving(pass.dc, at) + Unsquashed<T>(state_act, shown, dh * o), d_o);
  if (rule.clip.is_on) dc = Select(c == unclipped, dc, V(0));
  const V d_i = Unsquashed<T>(gate_act, i, dc * u);
  const V d_f = Unsquashed<T>(gate_act, f, dc * old);
  at.Set(pass.d_gates, 0, d_i);
  at.Set(pass.d_gates, 1, d_f);
  at.Set(pass.d_gates, 2, Unsquashed<T>(act, u, dc * i));
  at.Set(pass.d_gates, 3, d_o);
  const V d_old = Peeping(rule, at, 1, Peeping(rule, at, 0, dc * f, d_i), d_f);
  at.Set(pass.dc.earlier, 0, Flushed<T>(d_old));

  if (pass.d_peepholes.data == nullptr) return;
  at.Set(pass.d_peepholes, 0, at.Get(pass.d_peepholes, 0) + d_i * old);
  at.Set(pass.d_peepholes, 1, at.Get(pass.d_peepholes, 1) + d_f * old);
  at.Set(pass.d_peepholes, 2, at.Get(pass.d_peepholes, 2) + d_o * c);
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GruForward<T>& pass, const Place<T>& at) {
  using V = Value<T>;
  const V r = Squashed(pass.squashes.gate_act, AllTerms(pass.terms, at, 0));
  const V z = Squashed(pass.squashes.gate_act, AllTerms(pass.terms, at, 1));
  const V to_reset = HiddenTerms(pass.terms, at, 2);
  const V u = Squashed(pass.squashes.act, InputTerms(pass.terms, at, 2) + r * to_reset);
  at.Set(pass.gates, 0, r);
  at.Set(pass.gates, 1, z);
  at.Set(pass.gates, 2, u);
  at.Set(pass.to_reset, 0, to_reset);
  Carry(pass.h, at, (V(1) - z) * u + z * at.Get(pass.h.old));
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GruBackward<T>& pass, const Place<T>& at) {
  using V = Value<T>;
  const V r = at.Get(pass.gates, 0);
  const V z = at.Get(pass.gates, 1);
  const V u = at.Get(pass.gates, 2);
  const V dh = Arriving(pass.dh, at);
  const V d_u = Unsquashed<T>(pass.squashes.act, u, dh * (V(1) - z));
  const V d_r = Unsquashed<T>(pass.squashes.gate_act, r, d_u * at.Get(pass.to_reset));
  const V d_z = Unsquashed<T>(pass.squashes.gate_act, z, dh * (at.Get(pass.old_h) - u));
  at.Set(pass.d_gates, 0, d_r);
  at.Set(pass.d_gates, 1, d_z);
  at.Set(pass.d_gates, 2, d_u);
  at.Set(pass.d_hidden, 0, d_r);
  at.Set(pass.d_hidden, 1, d_z);
  at.Set(pass.d_hidden, 2, d_u * r);
  at.Set(pass.dh.earlier, 0, Flushed<T>(dh * z));
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GruGatesForward<T>& pass, const Place<T>& at) {
  const Value<T> r = Squashed(pass.gate_act, AllTerms(pass.terms, at, 0));
  at.Set(pass.gates, 0, r);
  at.Set(pass.gates, 1, Squashed(pass.gate_act, AllTerms(pass.terms, at, 1)));
  at.Set(pass.reset_h, 0, r * at.Get(pass.old_h));
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GruBlendForward<T>& pass, const Place<T>& at) {
  using V = Value<T>;
  const V hidden = at.Get(pass.terms.hidden, 0) + at.Get(pass.terms.hidden_bias, 2);
  const V u = Squashed(pass.act, InputTerms(pass.terms, at, 2) + hidden);
  const V z = at.Get(pass.gates, 1);
  at.Set(pass.gates, 2, u);
  Carry(pass.h, at, (V(1) - z) * at.Get(pass.h.old) + z * u);
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GruBlendBackward<T>& pass, const Place<T>& at) {
  using V = Value<T>;
  const V z = at.Get(pass.gates, 1);
  const V u = at.Get(pass.gates, 2);
  const V dh = Arriving(pass.dh, at);
  const V d_u = Unsquashed<T>(pass.squashes.act, u, dh * z);
  at.Set(pass.d_gates, 1, Unsquashed<T>(pass.squashes.gate_act, z, dh * (u - at.Get(pass.old_h))));
  at.Set(pass.d_gates, 2, d_u);
  at.Set(pass.d_candidate, 0, d_u);
  at.Set(pass.dh.earlier, 0, Flushed<T>(dh * (V(1) - z)));
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GruGatesBackward<T>& pass, const Place<T>& at) {
  using V = Value<T>;
  const V r = at.Get(pass.gates, 0);
  const V d_reset_h = at.Get(pass.d_reset_h);
  const V d_r = Unsquashed<T>(pass.gate_act, r, d_reset_h * at.Get(pass.old_h));
  at.Set(pass.d_gates, 0, d_r);
  at.Set(pass.d_both, 0, d_r);
  at.Set(pass.d_both, 1, at.Get(pass.d_gates, 1));
  at.Set(pass.dh, 0, at.Get(pass.dh) + d_reset_h * r);
}

template <typename T>
PLAIT_HOST_DEVICE Place<T> InRow(Place<T> at, int64_t row) {
  at.row = row;
  return at;
}

/// The same item of a grid cell's neighbour, which is zero if the row is -1.
template <typename T, typename Item>
PLAIT_HOST_DEVICE Value<T> OfNeighbour(Rows<Item> array, const Place<T>& at, int64_t row,
                                       int block = 0) {
  return row < 0 ? Value<T>(T(0)) : InRow(at, row).Get(array, block);
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GridSum<T>& pass, const Place<T>& slot) {
  const Place<T> at = InRow(slot, pass.links.rows[slot.row]);
  const int64_t* before = pass.links.rows_before + at.row * pass.links.axes;
  Value<T> sum = T(0);
  for (int axis = 0; axis < pass.links.axes; ++axis) sum += OfNeighbour(pass.h, at, before[axis]);
  slot.Set(pass.sums_by_slot, 0, sum);
  at.Set(pass.sums, 0, sum);
}

/// Computes and keeps one gate of a grid cell, which peeps at `c`.
template <typename T>
PLAIT_HOST_DEVICE Value<T> GridGate(const GridForward<T>& pass, const Place<T>& slot,
                                    const Place<T>& at, int block, Value<T> c) {
  const Value<T> sum = InputTerms(pass.terms, at, block) + slot.Get(pass.terms.hidden, block);
  const Value<T> gate =
      Squashed(pass.rule.squashes.gate_act, Peeping(pass.rule, at, block - 1, sum, c));
  at.Set(pass.gates, block, gate);
  return gate;
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GridForward<T>& pass, const Place<T>& slot) {
  using V = Value<T>;
  const int axes = pass.links.axes;
  const Place<T> at = InRow(slot, pass.links.rows[slot.row]);
  V all_old = T(0);
  V remembered = T(0);
  for (int axis = 0; axis < axes; ++axis) {
    const V old = OfNeighbour(pass.c, at, pass.links.rows_before[at.row * axes + axis]);
    all_old += old;
    remembered += GridGate(pass, slot, at, 2 + axis, old) * old;
  }
  const Squashes& squashes = pass.rule.squashes;
  const V u = Squashed(squashes.act, InputTerms(pass.terms, at, 0) + slot.Get(pass.terms.hidden));
  const V c = Flushed<T>(GridGate(pass, slot, at, 1, all_old) * u + remembered);
  const V o = GridGate(pass, slot, at, 2 + axes, c);
  at.Set(pass.gates, 0, u);
  at.Set(pass.c, 0, c);
  at.Set(pass.h, 0, Flushed<T>(o * Squashed(squashes.state_act, c)));
}

/// Takes the gradient of one gate of a grid cell, which peeped at `c`, back through its squashing.
template <typename T>
PLAIT_HOST_DEVICE Value<T> GridGateGrad(const GridBackward<T>& pass, const Place<T>& slot,
                                        const Place<T>& at, int block, Value<T> c,
                                        Value<T> d_gate) {
  const Value<T> d = Unsquashed<T>(pass.rule.squashes.gate_act, at.Get(pass.gates, block), d_gate);
  at.Set(pass.d_gates, block, d);
  slot.Set(pass.d_gates_by_slot, block, d);
  slot.Set(pass.d_peepholes, block - 1, slot.Get(pass.d_peepholes, block - 1) + d * c);
  return d;
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const GridBackward<T>& pass, const Place<T>& slot) {
  using V = Value<T>;
  const LstmRule<T>& rule = pass.rule;
  const int axes = pass.links.axes;
  const Place<T> at = InRow(slot, pass.links.rows[slot.row]);
  const int64_t* before = pass.links.rows_before + at.row * axes;
  const int64_t* after = pass.slots_after + at.row * axes;
  V dh = at.Get(pass.dh);
  V dc = T(0);
  V all_old = T(0);
  for (int axis = 0; axis < axes; ++axis) {
    dh += OfNeighbour(pass.later_dh, at, after[axis]);
    dc += OfNeighbour(pass.later_dc, at, after[axis], axis);
    all_old += OfNeighbour(pass.c, at, before[axis]);
  }

  const V c = at.Get(pass.c);
  const V shown = Squashed(rule.squashes.state_act, c);
  dc += Unsquashed<T>(rule.squashes.state_act, shown, dh * at.Get(pass.gates, 2 + axes));
  dc = Peeping(rule, at, 1 + axes, dc, GridGateGrad(pass, slot, at, 2 + axes, c, dh * shown));

  const V u = at.Get(pass.gates, 0);
  const V d_u = Unsquashed<T>(rule.squashes.act, u, dc * at.Get(pass.gates, 1));
  at.Set(pass.d_gates, 0, d_u);
  slot.Set(pass.d_gates_by_slot, 0, d_u);
  const V d_i = GridGateGrad(pass, slot, at, 1, all_old, dc * u);
  for (int axis = 0; axis < axes; ++axis) {
    const V old = OfNeighbour(pass.c, at, before[axis]);
    const V d_f = GridGateGrad(pass, slot, at, 2 + axis, old, dc * old);
    const V d_old = Peeping(rule, at, 0, dc * at.Get(pass.gates, 2 + axis), d_i);
    slot.Set(pass.earlier_dc, axis, Flushed<T>(Peeping(rule, at, 1 + axis, d_old, d_f)));
  }
}

template <typename T>
PLAIT_HOST_DEVICE void Compute(const MoveRows<T>& pass, const Place<T>& at) {
  Place<T> from = at;
  Place<T> to = at;
  if (pass.from_rows != nullptr) from.row = pass.from_rows[at.row];
  if (pass.to_rows != nullptr) to.row = pass.to_rows[at.row];
  to.Set(pass.to, 0, from.Get(pass.from));
}
