#pragma once

// The changes of basis of Winograd's F(4 x 4, 3 x 3), at the points 0, 1, -1, 2, -2 and infinity.

#include <cstdint>

namespace plait::op {

enum class WinogradTransform {
  kData,        ///< From 6 x 6 inputs to the 6 x 6 points.
  kWeight,      ///< From 3 x 3 taps to the points.
  kOutput,      ///< From the points to 4 x 4 outputs.
  kOutputGrad,  ///< The transpose of `kOutput`.
  kWeightGrad,  ///< The transpose of `kWeight`.
};

/// A square of cells that each hold a row of channels, in whole vectors.
template <typename T>
struct Cells {
  T* data;
  int64_t row_step;
  int64_t column_step;
};

/// Transforms each channel's square. If `panel_step` is not 0, each cell of the result is a row of
/// a packed matrix, whose panels are that far apart.
template <typename T>
void Transform(WinogradTransform transform, Cells<const T> from, int64_t channels, Cells<T> to,
               int64_t panel_step = 0);

}  // namespace plait::op
