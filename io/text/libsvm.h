#pragma once

#include <memory>
#include <string>

#include "io/text/format.h"

namespace plait::io {

/// Rows such as `1 qid:7 0:0.5 9:2 # comment`, with indices from 0 to `width - 1`. They parse to a
/// CSR matrix's data, indices and indptr, and then the labels.
///
/// Messages call the shape that gives the width `shape_name`.
std::unique_ptr<const Format> LibSvmFormat(int64_t width, DType dtype, std::string shape_name);

}  // namespace plait::io
