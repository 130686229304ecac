#pragma once

// What the operators that read or write at indices share. For dual sources.
//
// Each family of them has a parameter struct with two methods:
//
//   Shape Selected(const Shape& table, const Shape& indices)
//     The shape of what the indices select, as far as it is known. Fails if they do not fit.
//   Lookup Find(const KernelCall& k, const Shape& table, const Tensor& indices)

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/tensor/lookup.h"

namespace plait::op {

/// What becomes of an index outside its axis.
enum IndexMode : int {
  kClip,
  kWrap,
  kRaise,
  kFromEnd,  ///< As in Python: a negative one counts from the end, and the rest raise.
  kPadded,   ///< -1 stands for no row, and the rest raise.
};

/// Places along `axis`, of extent `length`, for indices of any dtype. Fractions are dropped. Where
/// the CPU raises, a GPU gives `kNowhere`.
int64_t* ResolveIndices(const KernelCall& k, const Tensor& indices, int64_t axis, int64_t length,
                        IndexMode mode);

// Kernels and rules, for an operator whose inputs are at the given positions. Indices may have any
// dtype, and the other arrays share one.

template <int kIndices, typename Params>
void IndexedTypes(const Params&, Types& t) {
  for (int i = 0; i < t.num_inputs(); ++i) {
    if (i != kIndices) t.Tie(i, 0);
  }
}

template <typename Params>
void GatherShape(const Params& p, Shapes& s) {
  s.SetOut(0, p.Selected(s.in(0), s.in(1)));
}

template <int kTable, int kIndices, typename Params>
void GatherKernel(const Params& p, const KernelCall& k) {
  GatherRows(k, p.Find(k, k.in[kTable].shape, k.in[kIndices]), k.in[kTable], k.out[0]);
}

/// For an operator whose output is like its table.
template <int kTable, int kIndices, int kSelection, typename Params>
void ScatterShape(const Params& p, Shapes& s) {
  s.Tie(kTable, 0);
  s.SetIn(kSelection, p.Selected(s.in(kTable), s.in(kIndices)));
}

/// The table comes first.
template <int kIndices, int kSelection, typename Params>
void ReplaceKernel(const Params& p, const KernelCall& k) {
  const Lookup lookup = p.Find(k, k.out[0].shape, k.in[kIndices]);
  Store(k, k.in[0], k.out[0]);
  SetRows(k, lookup, k.in[kSelection], k.out[0]);
}

/// The gradient of a gather, from the selection's gradient and the indices.
template <typename Params>
void SumKernel(const Params& p, const KernelCall& k) {
  SumRows(k, p.Find(k, k.out[0].shape, k.in[1]), k.in[0], k.out[0], k.req[0]);
}

constexpr auto kIndicesDoc = "Positions, of any dtype. Fractions are dropped.";

}  // namespace plait::op
