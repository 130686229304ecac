#pragma once

#include <algorithm>
#include <optional>

#include "operator/attr.h"
#include "operator/axes.h"
#include "operator/gradient.h"
#include "operator/layout.h"
#include "operator/tensor.h"

namespace plait::op {

/// The axes that an operator reduces, and the shape that it leaves.
struct ReducedAxes {
  /// By MXNet's older rules, where an empty list stands for all axes, and the result has an axis.
  static ReducedAxes Classic(const Ints& axes, bool keepdims, bool exclude = false) {
    return {axes.empty() ? std::nullopt : std::optional(axes), keepdims, exclude, true};
  }

  AxisSet Marked(int rank) const {
    if (!listed) return AxisSet(rank, true);
    AxisSet marked = MarkAxes(*listed, rank);
    for (bool& flag : marked) flag = flag != exclude;
    return marked;
  }

  /// `x` with extent 1 on these axes.
  Shape Kept(const Shape& x) const { return x.has_rank() ? Collapse(x, Marked(x.rank())) : x; }

  Shape Result(const Shape& x) const {
    if (keepdims || !x.has_rank()) return Kept(x);
    const AxisSet marked = Marked(x.rank());
    const bool is_all = std::all_of(marked.begin(), marked.end(), [](bool flag) { return flag; });
    return is_all && !needs_an_axis ? Shape() : Remove(x, marked);
  }

  /// A result `y` with the axes that it lost put back, so that it broadcasts to the input `x`.
  Tensor Aligned(const Tensor& y, const Tensor& x) const {
    return {y.address, Kept(x.shape), y.dtype};
  }
  Expr Aligned(Expr y, Expr x) const {
    return keepdims ? y : Call("_keep_axes", {y, x}, AsAttrs());
  }

  /// As `_keep_axes` and `_share_out` take them.
  Attrs AsAttrs() const { return {{"axis", FormatAttr(listed)}, {"exclude", FormatAttr(exclude)}}; }

  /// For `OpBuilder::ChannelsLast`, where attribute `key` lists the axes.
  std::optional<Attrs> Moved(const char* key, int rank) const {
    if (!keepdims) return std::nullopt;
    return listed ? MoveAxesAttr(key, *listed, rank) : Attrs();
  }

  /// Nothing stands for all of them.
  std::optional<Ints> listed;
  bool keepdims = false;
  /// The axes that are not listed are reduced instead.
  bool exclude = false;
  bool needs_an_axis = false;
};

}  // namespace plait::op
