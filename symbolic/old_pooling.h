#pragma once

// Until July 2016 pooling rounded its output's size up, and since then it rounds down. Files from
// both sides of the change state neither a version nor a convention, so only shapes can tell.

#include <string>
#include <vector>

#include "symbolic/graph.h"
#include "symbolic/json_parse.h"

namespace plait {

/// Among the attributes of a pooling that may be from either side, which rounds down for now.
constexpr const char* kEitherRounding = "__either_rounding__";

/// Gives that mark to the poolings of a file that may be from either side.
void MarkEitherRounding(GraphRecord& file);

bool HasEitherRounding(const Graph& graph);

/// Makes every marked pooling round up, or down, for good.
void SettleRounding(Graph& graph, bool up);
Symbol RoundedUp(const Symbol& symbol);

/// Whether the graph has branches that meet with equal heights only if its poolings round up,
/// whatever the image's size.
bool MustRoundUp(const Symbol& symbol);

/// Tells the user that `subject` has been made to round up.
void WarnOfOldRounding(const std::string& subject);

}  // namespace plait
