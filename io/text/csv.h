#pragma once

#include <memory>
#include <string>

#include "io/text/format.h"

namespace plait::io {

/// Rows of separated numbers, each of which fills `shape`. They parse to one dense array.
///
/// Messages call the shape `shape_name`. A file with one column has no separator to tell a decimal
/// comma by, so it follows `companion`, the dialect of a file that was saved with it.
std::unique_ptr<const Format> CsvFormat(const Shape& shape, DType dtype, std::string shape_name,
                                        const Dialect& companion = {});

}  // namespace plait::io
