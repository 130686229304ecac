#pragma once

// Functions through which a program steers a beam search. They may block.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace plait::group {

/// A hypothesis, as hooks see it.
struct Prefix {
  int64_t source;
  std::vector<int64_t> tokens;
  /// One for each token.
  std::vector<double> scores;
};

using TokenLists = std::vector<std::vector<int64_t>>;

/// Any of them may be empty.
struct Hooks {
  /// Before a step: the tokens that may follow each live hypothesis, or nothing for no limit.
  std::function<std::optional<TokenLists>(const std::vector<Prefix>&, int64_t step)> restrict;
  /// Whether to discard a candidate, and those of its parent that rank below it.
  std::function<bool(const Prefix&)> stop;
  /// Another total score for a candidate, or nothing.
  std::function<std::optional<double>(const Prefix&)> rescore;
  /// As a step starts and as it ends: whether to cancel the search.
  std::function<bool(bool has_ended, int64_t step)> observe;
};

/// A name by which an attribute can refer to the hooks, for as long as something else owns them.
std::string NameHooks(const std::shared_ptr<const Hooks>& hooks);
/// Fails if they are gone.
std::shared_ptr<const Hooks> FindHooks(const std::string& name);

}  // namespace plait::group
