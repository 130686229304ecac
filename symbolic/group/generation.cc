#include "symbolic/group/generation.h"

#include <algorithm>
#include <utility>

#include "operator/lasting.h"
#include "operator/primitives.h"
#include "symbolic/group/runner.h"

namespace plait::group {
namespace {

class Generation {
 public:
  Generation(const Generator& generator, Workspace& workspace)
      : generator_(generator),
        step_(generator.step),
        hooks_(*generator.hooks),
        workspace_(workspace),
        plan_(step_.PlanFor(workspace.call().in, {Goal::kSearch})),
        runner_(workspace, *plan_, 0, /*is_train=*/false, workspace.call().random),
        num_sources_(CountSources()),
        search_(generator.settings, hooks_, num_sources_),
        further_(generator.num_further()) {
    for (const Link& link : step_.statics) statics_.push_back(runner_.Fetch(link, num_sources_));
    for (const Link& link : step_.memories) memories_.push_back(runner_.Fetch(link, num_sources_));
  }

  void Run() {
    const auto is_cancelled = [&](bool has_ended) {
      return hooks_.observe && hooks_.observe(has_ended, time_);
    };
    for (; search_.live() > 0 && !is_cancelled(false); ++time_) {
      TakeStep();
      if (is_cancelled(true)) break;
    }
    DeliverResults();
    if (!further_.empty()) DeliverFurtherOutputs();
  }

 private:
  int64_t CountSources() const {
    std::vector<Shape> shapes;
    for (const Tensor& input : workspace_.call().in) shapes.push_back(input.shape);
    return step_.CountSequences(shapes);
  }

  void TakeStep() {
    runner_.GoTo({time_, 0, search_.live()});
    runner_.Set(step_.inputs[0].data, workspace_.Send(search_.LastTokens(), DType::kInt32));
    const std::optional<TokenLists> allowed = Restrict();
    if (generator_.is_selective()) FeedCandidates(*allowed);
    FeedStatics();
    for (size_t i = 0; i < memories_.size(); ++i) runner_.Feed(step_.memories[i], memories_[i]);
    runner_.Run(plan_->forward.loop);

    for (size_t i = 0; i < further_.size(); ++i) {
      further_[i].push_back(runner_.ResultForEach(step_.outputs[i + 1]).data);
    }
    const std::vector<int64_t> parents = search_.Advance(FindChoices(allowed));
    for (size_t i = 0; i < memories_.size(); ++i) {
      memories_[i] = runner_.Select(runner_.ResultForEach(step_.nexts[i]), parents);
    }
  }

  std::optional<TokenLists> Restrict() const {
    auto allowed = hooks_.restrict ? hooks_.restrict(search_.Prefixes(), time_) : std::nullopt;
    PLAIT_CHECK(allowed || !generator_.is_selective(), "at step ", time_,
                ": restrict must give the candidates, since the step is selective");
    if (!allowed) return allowed;
    PLAIT_CHECK(static_cast<int64_t>(allowed->size()) == search_.live(), "at step ", time_,
                ": restrict must give tokens for each of the ", search_.live(), " prefixes, got ",
                allowed->size(), " lists");
    for (std::vector<int64_t>& tokens : *allowed) {
      std::sort(tokens.begin(), tokens.end());
      tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
      PLAIT_CHECK(tokens.empty() || tokens[0] >= 0, "at step ", time_,
                  ": restrict gives the token ", tokens[0]);
    }
    return allowed;
  }

  void FeedCandidates(const TokenLists& allowed) {
    size_t width = 1;
    for (const auto& tokens : allowed) width = std::max(width, tokens.size());
    std::vector<int64_t> padded(allowed.size() * width, -1);
    for (size_t row = 0; row < allowed.size(); ++row) {
      std::copy(allowed[row].begin(), allowed[row].end(), &padded[row * width]);
    }
    const Shape shape{search_.live(), static_cast<int64_t>(width)};
    runner_.Set(step_.inputs[1].data, workspace_.Send(padded, DType::kInt32).Reshaped(shape));
  }

  // Once the beams are full, they stay as they are for many steps.
  void FeedStatics() {
    std::vector<int64_t> sources = search_.Sources();
    if (sources == fed_sources_) return;
    for (size_t i = 0; i < statics_.size(); ++i) {
      runner_.Feed(step_.statics[i], runner_.Select(statics_[i], sources));
    }
    fed_sources_ = std::move(sources);
  }

  /// For each row of `values`, the columns that are worth a look.
  TokenLists ChooseColumns(const Held& values) {
    static const OperationPtr& draw = LastingOperation("_sample_multinomial");
    const int64_t count = std::min(generator_.settings.beam_size, values.shape[1]);
    Held columns;
    if (generator_.samples) {
      const auto past_the_step = static_cast<int64_t>(plan_->graph.steps.size());
      workspace_.Apply(draw, {values}, {&columns, 1}, {Req::kWrite}, /*is_train=*/false,
                       runner_.KeyFor(past_the_step));
    } else {
      columns = workspace_.New({values.rows(), count}, DType::kInt64);
      workspace_.Do(
          [&](const KernelCall& k) { op::SortRows(k, values, /*descending=*/true, columns); });
    }
    const std::vector<int64_t> flat = workspace_.ReadIntegers(columns, "the tokens");
    TokenLists lists;
    for (auto row = flat.begin(); row != flat.end(); row += count)
      lists.emplace_back(row, row + count);
    return lists;
  }

  std::vector<std::vector<BeamSearch::Choice>> FindChoices(
      const std::optional<TokenLists>& allowed) {
    const Held values = runner_.ResultForEach(step_.outputs[0]).data;
    PLAIT_CHECK(values.shape.rank() == 2 && values.shape[1] > 0,
                "the step must give a matrix with a column for each token, got shape ",
                values.shape);
    const int64_t width = values.shape[1];
    if (generator_.is_selective()) {
      const Shape expected = runner_.Get(step_.inputs[1].data).shape;
      PLAIT_CHECK(values.shape == expected,
                  "a selective step must give a value for each candidate, ", expected,
                  ", got shape ", values.shape);
    }
    const TokenLists tokens = allowed ? *allowed : ChooseColumns(values);
    std::vector<int64_t> places;
    for (size_t row = 0; row < tokens.size(); ++row) {
      for (size_t i = 0; i < tokens[row].size(); ++i) {
        const int64_t column = generator_.is_selective() ? static_cast<int64_t>(i) : tokens[row][i];
        PLAIT_CHECK(column < width, "at step ", time_, ": restrict gives the token ", column,
                    ", but there are only ", width);
        places.push_back(static_cast<int64_t>(row) * width + column);
      }
    }
    const std::vector<double> found =
        workspace_.ReadReals(workspace_.Take(values.Reshaped({values.size()}), places));
    std::vector<std::vector<BeamSearch::Choice>> choices(tokens.size());
    auto value = found.begin();
    for (size_t row = 0; row < tokens.size(); ++row) {
      for (const int64_t token : tokens[row]) choices[row].push_back({token, *value++});
    }
    return choices;
  }

  void Write(int port, const Held& value) {
    workspace_.Store(value, workspace_.Output(port, value.shape));
  }

  void DeliverResults() {
    const int64_t num_results = generator_.settings.num_results;
    const Shape shape{num_sources_, num_results};
    const Held room = workspace_.Output(Generator::kScores, shape);  // Fails if they are too many.
    std::vector<int64_t> ids;
    std::vector<int64_t> offsets{0};
    std::vector<double> scores;
    for (int64_t i = 0; i < shape.size(); ++i) {
      const BeamSearch::Result result = search_.ResultOf(i / num_results, i % num_results);
      ids.insert(ids.end(), result.tokens.begin(), result.tokens.end());
      offsets.push_back(static_cast<int64_t>(ids.size()));
      scores.push_back(result.score);
    }
    Write(Generator::kIds, workspace_.Send(ids, DType::kInt32));
    Write(Generator::kOffsets, workspace_.Send(offsets, DType::kInt32));
    workspace_.Store(workspace_.Send(scores).Reshaped(shape), room);
  }

  void DeliverFurtherOutputs() {
    std::vector<int64_t> rows;
    std::vector<int64_t> offsets{0};
    for (int64_t source = 0; source < num_sources_; ++source) {
      const BeamSearch::Result best = search_.ResultOf(source, 0);
      rows.insert(rows.end(), best.rows.begin(), best.rows.end());
      offsets.push_back(static_cast<int64_t>(rows.size()));
    }
    int port = Generator::kFirstFurther;
    for (size_t i = 0; i < further_.size(); ++i, ++port) {
      if (further_[i].empty()) {
        workspace_.Output(port, runner_.ShapeOf(step_.outputs[i + 1].data, 0));
      } else {
        Write(port, workspace_.Take(workspace_.Join(further_[i]), rows));
      }
    }
    Write(port, workspace_.Send(offsets, DType::kInt32));
  }

  const Generator& generator_;
  const PlannedStep& step_;
  const Hooks& hooks_;
  Workspace& workspace_;
  const std::shared_ptr<const Plan> plan_;
  Runner runner_;
  const int64_t num_sources_;
  BeamSearch search_;
  int64_t time_ = 0;
  /// An entry for each source.
  std::vector<Entries> statics_;
  std::vector<int64_t> fed_sources_;
  /// An entry for each live hypothesis.
  std::vector<Entries> memories_;
  /// For each further output, its rows of each step.
  std::vector<std::vector<Held>> further_;
};

}  // namespace

void Generate(const Generator& generator, Workspace& workspace) {
  Generation(generator, workspace).Run();
}

}  // namespace plait::group
