#pragma once

#include <cblas.h>

#include <type_traits>
#include <utility>

namespace plait::op {

/// OpenBLAS's routine for `T`. Plait's threads share the work, so OpenBLAS must start none.
template <typename T, typename ForFloat, typename ForDouble>
auto Routine(ForFloat for_float, ForDouble for_double) {
  [[maybe_unused]] static const bool single_threaded = (openblas_set_num_threads(1), true);
  return std::get<std::is_same_v<T, double>>(std::pair(for_float, for_double));
}

inline CBLAS_TRANSPOSE Order(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

}  // namespace plait::op
