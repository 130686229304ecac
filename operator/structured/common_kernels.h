// What the `*_kernels.h` files share. See `jobs.h` for how they are included.

template <typename T>
constexpr T kMasked = -std::numeric_limits<T>::infinity();

/// Has a place for each move of a CRF's `weight`.
template <typename T>
Square<T> MakeSquare(const KernelCall& k, const Tensor& weight) {
  const int64_t side = weight.shape[1];
  const Tensor items = k.Scratch({side * Padded<T>(side)}, weight.dtype);
  Fill(k, items, 1);  // So that the padding is never faint.
  return {items.data<T>(), side};
}

/// Combines `term(i)` for each i below `count`, in four chains that a processor can overlap.
template <typename V, typename Combine, typename Term>
PLAIT_CREW V Fold(int64_t count, V neutral, Combine combine, Term term) {
  V a = neutral, b = neutral, c = neutral, d = neutral;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    a = combine(a, term(i));
    b = combine(b, term(i + 1));
    c = combine(c, term(i + 2));
    d = combine(d, term(i + 3));
  }
  for (; i < count; ++i) a = combine(a, term(i));
  return combine(combine(a, b), combine(c, d));
}

template <typename T, typename Term>
PLAIT_CREW Many<T> SumOver(int64_t count, Term term) {
  const auto add = PLAIT_PART(Many<T> a, Many<T> b) { return a + b; };
  return Fold(count, Many<T>(T(0)), add, term);
}

template <typename T, typename Term>
PLAIT_CREW Many<T> MaxOver(int64_t count, Term term) {
  const auto larger = PLAIT_PART(Many<T> a, Many<T> b) { return Larger(a, b); };
  return Fold(count, Many<T>(kMasked<T>), larger, term);
}
