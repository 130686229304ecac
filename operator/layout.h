#pragma once

// The two layouts of images: channels first, (batch, channels, ...), and channels last,
// (batch, ..., channels).

#include <optional>
#include <string>

#include "base/shape.h"
#include "operator/attr.h"

namespace plait::op {

/// Whether `layout` is NWC, NHWC or NDHWC.
inline bool IsChannelsLast(const std::optional<std::string>& layout) {
  return layout && !layout->empty() && layout->back() == 'C';
}

/// The name of a layout with `rank` spatial axes, such as NCHW.
std::string LayoutName(int rank, bool channels_last);

/// Fails unless `layout` is absent, or puts the channels before or after `rank` spatial axes.
void CheckLayout(const std::optional<std::string>& layout, int rank);

/// (batch, ..., channels) as (batch, channels, ...).
Shape ChannelsFirstShape(Shape shape);
/// (batch, channels, ...) as (batch, ..., channels).
Shape ChannelsLastShape(Shape shape);

/// (0, 1, 2, ...). The two functions above turn it into the axes of a transposition.
Shape AxisNumbers(int rank);

/// Whether an array of this channels-first shape is the same bytes in both layouts.
bool LayoutsCoincide(const Shape& shape);

// For `OpBuilder::ChannelsLast`.

/// The change to attribute `key`, which names `axis`.
Attrs MoveAxisAttr(const char* key, int64_t axis, int rank);

/// The same for one that lists `axes`.
Attrs MoveAxesAttr(const char* key, Ints axes, int rank);

/// The change to the `layout` of a convolution or a pooling, unless its channels are last already.
template <typename Params>
std::optional<Attrs> MoveLayoutAttr(const Params& params, int rank) {
  if (params.channels_last()) return std::nullopt;
  return Attrs{{"layout", LayoutName(rank - 2, true)}};
}

}  // namespace plait::op
