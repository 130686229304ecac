#pragma once

// The bookkeeping of a search, all on the host. A greedy or sampled one has a beam of one.

#include <cstdint>
#include <vector>

#include "symbolic/group/hooks.h"

namespace plait::group {

struct SearchSettings {
  int64_t bos_id;
  int64_t eos_id;
  int64_t beam_size;
  int64_t num_results;
  int64_t max_length;
  bool log_prob;
};

class BeamSearch {
 public:
  /// A token that may follow a hypothesis, with the value that the step gave it.
  struct Choice {
    int64_t token;
    double value;
  };

  struct Result {
    std::vector<int64_t> tokens;
    /// For each token, the row that chose it, among those of all steps.
    std::vector<int64_t> rows;
    double score;
  };

  BeamSearch(const SearchSettings& settings, const Hooks& hooks, int64_t sources);

  // The live hypotheses, source after source, in the order of the next step's rows.
  int64_t live() const { return static_cast<int64_t>(live_.size()); }
  std::vector<int64_t> LastTokens() const;
  std::vector<int64_t> Sources() const;
  std::vector<Prefix> Prefixes() const;

  /// Takes a step, given the choices of each live hypothesis in any order. Returns, for each one
  /// that is live afterwards, the row of its parent.
  std::vector<int64_t> Advance(std::vector<std::vector<Choice>> choices);

  /// An empty one that scores minus infinity, if the source has too few.
  Result ResultOf(int64_t source, int64_t rank) const;

 private:
  static constexpr int64_t kStart = -1;

  struct Hypothesis {
    int64_t source;
    /// A place in `history_`, which is also the row that its parent had among those of all steps.
    int64_t parent;
    int64_t token;
    double token_score;
    double score;
  };

  Prefix PrefixOf(const Hypothesis& hypothesis) const;
  void Extend(int64_t parent, std::vector<Choice>& choices,
              std::vector<Hypothesis>& candidates) const;
  void Keep(std::vector<Hypothesis>& candidates);

  const SearchSettings& settings_;
  const Hooks& hooks_;
  int64_t length_ = 0;
  std::vector<Hypothesis> live_;
  /// Those that were live at each step so far.
  std::vector<Hypothesis> history_;
  /// For each source, the best that have finished, best first.
  std::vector<std::vector<Hypothesis>> pools_;
};

}  // namespace plait::group
