// LambdaRank, in float64. See `jobs.h` for how this file is included.

PLAIT_CREW double Gain(double relevance) { return exp2(relevance) - 1; }
PLAIT_CREW double Discount(int64_t rank) { return 1 / log(static_cast<double>(rank + 2)); }

/// How many of `count` values go before number `item`, or `limit` if that is less. Larger values go
/// first, NaN is the largest, and equal ones keep their order. Most items reach a small limit after
/// a few comparisons.
PLAIT_CREW int64_t RankOf(const double* values, int64_t count, int64_t item, int64_t limit) {
  const double own = values[item];
  int64_t rank = 0;
  if (own != own) {
    for (int64_t i = 0; i < item && rank < limit; ++i) rank += values[i] != values[i];
    return rank;
  }
  for (int64_t i = 0; i < item && rank < limit; ++i) rank += !(values[i] < own);
  for (int64_t i = item + 1; i < count && rank < limit; ++i) rank += !(values[i] <= own);
  return rank;
}

/// The lists of a call.
struct Lists {
  Lists(const KernelCall& k, const Offsets& host_offsets)
      : offsets(OnDevice(k, host_offsets.values())),
        scores(Converted(k, k.in[0], DType::kFloat64).data<double>()),
        relevances(Converted(k, k.in[1], DType::kFloat64).data<double>()) {
    for (int64_t i = 0; i < host_offsets.count(); ++i) {
      longest = std::max(longest, host_offsets.length(i));
    }
  }

  const int64_t* offsets;
  const double* scores;
  const double* relevances;
  int64_t longest = 0;
};

/// The discounted gain of the first `limit` items by falling `keys`; NaN if any key is.
PLAIT_CREW double CumulativeGain(Crew crew, const double* keys, const double* relevances,
                                 int64_t count, int64_t limit) {
  double sum = 0;
  crew.Each(
      count, PLAIT_PART(int64_t i) {
        const int64_t rank = RankOf(keys, count, i, limit);
        if (rank < limit) sum += Gain(relevances[i]) * Discount(rank);
        if (keys[i] != keys[i]) sum = keys[i];
      });
  return crew.Sum(sum);
}

inline void LambdaRankLoss(const LambdaRankFields& p, const KernelCall& k) {
  const int64_t rows = k.out[0].size(), limit = p.ndcg_num;
  const Offsets offsets(k, k.in[2], rows);
  const Lists lists(k, offsets);
  const Tensor result = k.Scratch({rows}, DType::kFloat64);
  double* y = result.data<double>();
  ForEachJob<double>(
      k, {offsets.count(), lists.longest, 32 * rows, kNoRoom},
      PLAIT_JOB(Crew crew, int64_t job, double*) {
        const int64_t first = lists.offsets[job], count = lists.offsets[job + 1] - first;
        const double* relevances = lists.relevances + first;
        const double ideal = CumulativeGain(crew, relevances, relevances, count, limit);
        const double actual = CumulativeGain(crew, lists.scores + first, relevances, count, limit);
        const double ndcg = ideal == 0 && actual == actual ? 0 : actual / ideal;
        crew.Each(
            count, PLAIT_PART(int64_t i) { y[first + i] = ndcg; });
      });
  Store(k, result, k.out[0]);
}

/// Items of a list: three lines of a room, `pitch` apart. Those past the sort have no discount.
struct Items {
  PLAIT_CREW void Set(int64_t i, double score, double gain, double discount) const {
    scores[i] = score;
    scores[pitch + i] = gain;
    scores[2 * pitch + i] = discount;
  }
  PLAIT_CREW bool is_sorted(int64_t i) const { return scores[2 * pitch + i] != 0; }

  /// How hard item `i` of `others` pulls the items `at` up.
  PLAIT_CREW Many<double> Pull(Lanes<double> at, const Items& others, int64_t i) const {
    using V = Many<double>;
    const auto gap = PLAIT_PART(int64_t line) {
      return at.Load(scores + line * pitch) - others.scores[line * others.pitch + i];
    };
    const V lead = gap(0), stake = gap(1) * Abs(gap(2));
    const V pull = stake / (Exp(Select(stake > 0.0, lead, -lead)) + 1.0);
    return Select(stake == 0.0, stake, pull);
  }

  double* scores;
  int64_t pitch;
};

inline void LambdaRankLossGrad(const LambdaRankFields& p, const KernelCall& k) {
  using V = Many<double>;
  const int64_t rows = k.out[0].size(), limit = p.ndcg_num;
  const Offsets offsets(k, k.in[2], rows);
  const Lists lists(k, offsets);
  const int64_t most_sorted = p.max_sort_size < 0 ? rows : p.max_sort_size;
  const double grad_scale = p.grad_scale.As<double>();
  const Tensor result = k.Scratch({rows}, DType::kFloat64);
  double* all_ds = result.data<double>();
  int64_t* all_places = k.Scratch<int64_t>(rows);

  const auto room = [&](int64_t job) { return 6 * offsets.length(job); };
  const int64_t work = 4 * rows * (8 + std::min(lists.longest, most_sorted));
  ForEachJob<double>(
      k, {offsets.count(), lists.longest, work, room},
      PLAIT_JOB(Crew crew, int64_t job, double* own) {
        const int64_t first = lists.offsets[job], count = lists.offsets[job + 1] - first;
        const int64_t sorted = Min(count, most_sorted);
        const double *scores = lists.scores + first, *relevances = lists.relevances + first;
        double* ds = all_ds + first;

        // Each pair has an item among the most relevant, which `top` repeats by rank.
        const Items all = {own, count}, top = {own + 3 * count, count};
        int64_t* places = all_places + first;
        double ideal = 0;
        crew.Each(
            count, PLAIT_PART(int64_t i) {
              const int64_t rank = RankOf(relevances, count, i, sorted);
              const double gain = Gain(relevances[i]);
              const double discount = rank < sorted ? Discount(rank) : 0;
              all.Set(i, scores[i], gain, discount);
              if (rank == sorted) return;
              top.Set(rank, scores[i], gain, discount);
              places[rank] = i;
              if (rank < limit) ideal += gain * discount;
            });
        ideal = crew.Sum(ideal);
        const double scale = ideal == 0 ? 0 : -grad_scale / ideal;

        crew.Share<double>(
            count, PLAIT_PART(Lanes<double> at) {
              V pull = 0.0;
              for (int64_t i = 0; i < sorted; ++i) pull += all.Pull(at, top, i);
              at.Store(ds, pull * scale);
            });
        if (sorted == count) return;
        crew.Sync();
        crew.Share<double>(
            sorted, PLAIT_PART(Lanes<double> at) {
              V pull = 0.0;
              for (int64_t i = 0; i < count; ++i) {
                if (!all.is_sorted(i)) pull += top.Pull(at, all, i);
              }
              at.Scatter(ds, places, pull * scale);
            });
      });
  Store(k, result, k.out[0]);
}
