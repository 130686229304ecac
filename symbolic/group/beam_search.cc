#include "symbolic/group/beam_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "base/error.h"

namespace plait::group {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

}  // namespace

BeamSearch::BeamSearch(const SearchSettings& settings, const Hooks& hooks, int64_t sources)
    : settings_(settings), hooks_(hooks), pools_(sources) {
  for (int64_t source = 0; source < sources; ++source) {
    live_.push_back({source, kStart, settings.bos_id, 0, 0});
  }
}

std::vector<int64_t> BeamSearch::LastTokens() const {
  std::vector<int64_t> tokens(live_.size());
  for (size_t i = 0; i < live_.size(); ++i) tokens[i] = live_[i].token;
  return tokens;
}

std::vector<int64_t> BeamSearch::Sources() const {
  std::vector<int64_t> sources(live_.size());
  for (size_t i = 0; i < live_.size(); ++i) sources[i] = live_[i].source;
  return sources;
}

std::vector<Prefix> BeamSearch::Prefixes() const {
  std::vector<Prefix> prefixes(live_.size());
  for (size_t i = 0; i < live_.size(); ++i) prefixes[i] = PrefixOf(live_[i]);
  return prefixes;
}

Prefix BeamSearch::PrefixOf(const Hypothesis& hypothesis) const {
  Prefix prefix{hypothesis.source, {}, {}};
  for (const Hypothesis* at = &hypothesis; at->parent != kStart; at = &history_[at->parent]) {
    prefix.tokens.push_back(at->token);
    prefix.scores.push_back(at->token_score);
  }
  std::reverse(prefix.tokens.begin(), prefix.tokens.end());
  std::reverse(prefix.scores.begin(), prefix.scores.end());
  return prefix;
}

void BeamSearch::Extend(int64_t parent, std::vector<Choice>& choices,
                        std::vector<Hypothesis>& candidates) const {
  const Hypothesis& from = history_[parent];
  const auto where = [&] { return StrCat("at step ", length_ - 1, " of source ", from.source); };
  for (const auto [token, value] : choices) {
    PLAIT_CHECK(!std::isnan(value), where(), ", the step gives token ", token, " the value NaN");
    PLAIT_CHECK(value >= 0 || !settings_.log_prob, where(), ", the step gives token ", token,
                " the probability ", value,
                "; for scores that are to be added, pass log_prob=False");
  }
  std::sort(choices.begin(), choices.end(), [](const Choice& a, const Choice& b) {
    return std::tie(b.value, a.token) < std::tie(a.value, b.token);
  });
  choices.resize(std::min<size_t>(choices.size(), settings_.beam_size));

  for (const auto [token, value] : choices) {
    const double token_score = settings_.log_prob ? std::log(value) : value;
    if (token_score == kImpossible) return;
    Hypothesis candidate{from.source, parent, token, token_score, from.score + token_score};
    if (hooks_.stop && hooks_.stop(PrefixOf(candidate))) return;
    if (hooks_.rescore)
      candidate.score = hooks_.rescore(PrefixOf(candidate)).value_or(candidate.score);
    PLAIT_CHECK(!std::isnan(candidate.score), where(), ", token ", token, " is rescored as NaN");
    if (candidate.score != kImpossible) candidates.push_back(candidate);
  }
}

// Takes the candidates of one source.
void BeamSearch::Keep(std::vector<Hypothesis>& candidates) {
  if (candidates.empty()) return;
  std::sort(candidates.begin(), candidates.end(), [](const Hypothesis& a, const Hypothesis& b) {
    return std::tie(b.score, a.parent, a.token) < std::tie(a.score, b.parent, b.token);
  });
  std::vector<Hypothesis>& pool = pools_[candidates[0].source];
  const size_t first = live_.size();
  for (const Hypothesis& candidate : candidates) {
    if (candidate.token == settings_.eos_id || length_ == settings_.max_length) {
      pool.push_back(candidate);
    } else if (static_cast<int64_t>(live_.size() - first) < settings_.beam_size) {
      live_.push_back(candidate);
    }
  }
  std::stable_sort(pool.begin(), pool.end(),
                   [](const Hypothesis& a, const Hypothesis& b) { return a.score > b.score; });
  const bool is_full = static_cast<int64_t>(pool.size()) >= settings_.num_results;
  if (is_full) pool.resize(settings_.num_results);

  const bool scores_only_fall = settings_.log_prob && !hooks_.rescore;
  if (is_full && scores_only_fall && first < live_.size() &&
      pool.back().score >= live_[first].score) {
    live_.resize(first);
  }
}

std::vector<int64_t> BeamSearch::Advance(std::vector<std::vector<Choice>> choices) {
  const auto first = static_cast<int64_t>(history_.size());
  history_.insert(history_.end(), live_.begin(), live_.end());
  const auto end = static_cast<int64_t>(history_.size());
  live_.clear();
  ++length_;
  std::vector<Hypothesis> candidates;
  for (int64_t parent = first; parent < end; ++parent) {
    Extend(parent, choices[parent - first], candidates);
    if (parent + 1 < end && history_[parent + 1].source == history_[parent].source) continue;
    Keep(candidates);
    candidates.clear();
  }
  std::vector<int64_t> parents(live_.size());
  for (size_t i = 0; i < live_.size(); ++i) parents[i] = live_[i].parent - first;
  return parents;
}

BeamSearch::Result BeamSearch::ResultOf(int64_t source, int64_t rank) const {
  if (rank >= static_cast<int64_t>(pools_[source].size())) return {{}, {}, kImpossible};
  const Hypothesis& last = pools_[source][rank];
  Result result{PrefixOf(last).tokens, {}, last.score};
  for (int64_t row = last.parent; row != kStart; row = history_[row].parent)
    result.rows.push_back(row);
  std::reverse(result.rows.begin(), result.rows.end());
  return result;
}

}  // namespace plait::group
