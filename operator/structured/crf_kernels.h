// The loss of a linear-chain conditional random field. See `jobs.h` for how this file is included.
//
// The loss walks each sequence from its end, and keeps for each tag the logarithm of the sum over
// the paths that go on from it. A step takes one exponential and one logarithm for each tag, since
// exp(move + score) is a factor that all steps share times exp(score). Where that product is so
// faint that terms may have underflowed, the step takes an exponential for each pair instead.
//
// The gradient walks from the start. It hands the chance of each tag on to the next tags, in
// proportion to their terms in its sum. What passes along each move is again the move's factor
// times a part for either tag, so one matrix product adds it up over the batch.

/// Sums from here up have lost nothing that shows, and their reciprocals are far from overflow.
template <typename T>
constexpr T kFaint = std::is_same_v<T, float> ? T(1e-20) : T(1e-150);

/// What to subtract from scores ahead of an exponential, given the largest.
template <typename T, typename V>
PLAIT_CREW V ShiftFor(V largest) {
  return Select(largest == kMasked<T>, V(T(0)), largest);
}

/// The weight, and tables that are made from it.
template <typename T>
struct Chain {
  PLAIT_CREW const T* Row(int64_t row) const { return weight + row * tags; }

  int64_t tags;
  const T* weight;
  /// The largest move from each tag.
  T* ceilings;
  /// exp(move - ceiling), with a row for the tag that a move leaves.
  Square<T> factors_from;
  /// The same, and the moves themselves, with a row for the tag that a move reaches.
  Square<T> factors_to;
  Square<T> moves_to;
};

template <typename T>
Chain<T> MakeChain(const KernelCall& k, const Tensor& weight) {
  const int64_t tags = weight.shape[1];
  const Chain<T> chain = {tags,
                          weight.data<T>(),
                          k.Scratch<T>(tags),
                          MakeSquare<T>(k, weight),
                          MakeSquare<T>(k, weight),
                          MakeSquare<T>(k, weight)};
  const auto room = [&](int64_t) { return tags; };
  ForEachJob<T>(
      k, {tags, tags, 4 * tags * tags, room}, PLAIT_JOB(Crew crew, int64_t from, T * factors) {
        const T* moves = chain.Row(kCrfMoves + from);
        Many<T> largest = kMasked<T>;
        crew.Share<T>(
            tags,
            PLAIT_PART(Lanes<T> at) { largest = Larger(largest, at.Load(moves, kMasked<T>)); });
        const T ceiling = ShiftFor<T>(crew.Max(largest));
        if (crew.leads()) chain.ceilings[from] = ceiling;
        crew.Share<T>(
            tags, PLAIT_PART(Lanes<T> at) { at.Store(factors, Exp(at.Load(moves) - ceiling)); });
        crew.Each(
            tags, PLAIT_PART(int64_t to) {
              chain.factors_from(from, to) = chain.factors_to(to, from) = factors[to];
              chain.moves_to(to, from) = moves[to];
            });
      });
  return chain;
}

/// The sum over the tags of exp(entry + score), as exp(shift) * total.
template <typename T>
struct Entries {
  PLAIT_CREW Entries(Crew crew, int64_t tags, const T* entries, const T* scores)
      : entries(entries), scores(scores) {
    Many<T> largest = kMasked<T>, sum = T(0);
    crew.Share<T>(
        tags, PLAIT_PART(Lanes<T> at) { largest = Larger(largest, Exponent(at)); });
    shift = ShiftFor<T>(crew.Max(largest));
    crew.Share<T>(
        tags, PLAIT_PART(Lanes<T> at) { sum += Term(at); });
    total = crew.Sum(sum);
  }

  PLAIT_CREW Many<T> Exponent(Lanes<T> at) const {
    return at.Load(entries) + at.Load(scores, kMasked<T>);
  }
  PLAIT_CREW Many<T> Term(Lanes<T> at) const { return Exp(Exponent(at) - shift); }

  const T* entries;
  const T* scores;
  T shift = 0;
  T total = 0;
};

/// The rows of one sequence.
template <typename T>
struct CrfSequence {
  PLAIT_CREW CrfSequence(const CrfBatch& batch, int64_t sequence, int64_t tags, T* all_scores,
                         T* all_sums)
      : first(batch.offsets[sequence]),
        length(batch.offsets[sequence + 1] - first),
        labels(batch.labels + first),
        scores(all_scores + first * tags),
        sums(all_sums + first * tags) {}

  int64_t first;
  int64_t length;
  const int64_t* labels;
  /// The logarithm of the sum over the paths from each step and tag, less the step's largest.
  T* scores;
  /// The sum of factor times exp(score) over the next step's tags.
  T* sums;
};

/// The logarithm of the sum over all paths. `room` holds two padded rows.
template <typename T>
PLAIT_CREW double SumPaths(Crew crew, const Chain<T>& chain, const CrfSequence<T>& sequence,
                           const T* x, T* room) {
  using V = Many<T>;
  const int64_t tags = chain.tags;
  T *unshifted = room, *powers = room + Padded<T>(tags);
  double shifts = 0;
  for (int64_t t = sequence.length - 1; t >= 0; --t) {
    T* scores = sequence.scores + t * tags;
    V largest = kMasked<T>;
    crew.Share<T>(
        tags, PLAIT_PART(Lanes<T> at) {
          const auto term = PLAIT_PART(int64_t to) {
            return chain.factors_to.Load(at, to) * powers[to];
          };
          const bool is_last = t == sequence.length - 1;
          const V sum = is_last ? V(T(1)) : SumOver<T>(tags, term);
          V onwards = is_last ? at.Load(chain.Row(kCrfEnd)) : Log(sum) + at.Load(chain.ceilings);
          if (Any(sum < kFaint<T>)) {
            const auto exponent = PLAIT_PART(int64_t to) {
              return chain.moves_to.Load(at, to) + scores[tags + to];
            };
            const V shift = ShiftFor<T>(MaxOver<T>(tags, exponent));
            V total = T(0);
            for (int64_t to = 0; to < tags; ++to) total += Exp(exponent(to) - shift);
            onwards = Select(sum < kFaint<T>, Log(total) + shift, onwards);
          }
          const V score = at.Load(x + t * tags, kMasked<T>) + onwards;
          at.Store(sequence.sums + t * tags, sum);
          at.StoreWhole(unshifted, score);
          largest = Larger(largest, score);
        });
    const T shift = ShiftFor<T>(crew.Max(largest));
    shifts += shift;
    crew.Share<T>(
        tags, PLAIT_PART(Lanes<T> at) {
          const V score = at.LoadWhole(unshifted) - shift;
          at.Store(scores, score);
          at.StoreWhole(powers, Exp(score));
        });
    crew.Sync();
  }
  const Entries<T> start(crew, tags, chain.Row(kCrfStart), sequence.scores);
  return shifts + start.shift + log(double{start.total});
}

/// The row of the weight that scores the way into step `t` of the labelled path.
PLAIT_CREW int64_t WayIn(const int64_t* labels, int64_t t) {
  return t == 0 ? kCrfStart : kCrfMoves + labels[t - 1];
}

template <typename T>
void CrfLoss(const KernelCall& k) {
  const CrfBatch batch = ReadCrfBatch(k, k.in[1], k.in[2], k.in[0].shape);
  const Chain<T> chain = MakeChain<T>(k, k.in[3]);
  const int64_t tags = chain.tags;
  const T* data = k.in[0].data<T>();
  T *loss = k.out[0].data<T>(), *scores = k.out[1].data<T>(), *sums = k.out[2].data<T>();

  const auto room = [&](int64_t) { return 2 * Padded<T>(tags); };
  ForEachJob<T>(
      k, {k.out[0].size(), tags, CrfWork(k.in[0].shape), room},
      PLAIT_JOB(Crew crew, int64_t job, T * own) {
        const CrfSequence<T> sequence(batch, job, tags, scores, sums);
        const int64_t* labels = sequence.labels;
        const T* x = data + sequence.first * tags;
        double excess = 0;
        if (sequence.length > 0) {
          double labelled = 0;
          crew.Each(
              sequence.length, PLAIT_PART(int64_t t) {
                labelled +=
                    double{x[t * tags + labels[t]]} + chain.Row(WayIn(labels, t))[labels[t]];
              });
          labelled = crew.Sum(labelled) + chain.Row(kCrfEnd)[labels[sequence.length - 1]];
          excess = SumPaths(crew, chain, sequence, x, own) - labelled;
        }
        if (crew.leads()) loss[job] = static_cast<T>(Max(excess, 0.0));
      });
}

/// Where the gradient of a sequence goes.
template <typename T>
struct CrfGradient {
  T* data;
  /// These two have a row for each step. A move into that step takes its factor, times `leaving` of
  /// the tag that it leaves, times `reaching` of the tag that it reaches.
  T* leaving;
  T* reaching;
  /// Adds up the rest of the weight's gradient: that of the labels, the ends and faint sums.
  double* weight;
};

/// `room` holds three padded rows.
template <typename T>
PLAIT_CREW void SpreadChances(Crew crew, const Chain<T>& chain, const CrfSequence<T>& sequence,
                              T dy, const CrfGradient<T>& gradient, T* room) {
  using V = Many<T>;
  const int64_t tags = chain.tags, pitch = Padded<T>(tags);
  const auto add_to_weight = PLAIT_PART(int64_t row, const T* chances) {
    crew.Each(
        tags, PLAIT_PART(int64_t tag) { gradient.weight[row * tags + tag] += chances[tag] * dy; });
  };

  for (int64_t t = 0; t < sequence.length; ++t) {
    const int64_t at_step = (sequence.first + t) * tags;
    const T *scores = sequence.scores + t * tags, *before = room + (t + 1) % 2 * pitch;
    T *now = room + t % 2 * pitch, *pairs = room + 2 * pitch;
    T *leaving = gradient.leaving + at_step, *reaching = gradient.reaching + at_step;
    const auto hand_on_exactly = PLAIT_PART(int64_t row, T chance) {
      const Entries<T> entries(crew, tags, chain.Row(row), scores);
      crew.Share<T>(
          tags, PLAIT_PART(Lanes<T> at) {
            const V pair = entries.Term(at) * (chance / entries.total);
            at.StoreWhole(pairs, pair);
            at.StoreWhole(now, at.LoadWhole(now) + pair);
          });
      add_to_weight(row, pairs);
    };

    if (t == 0) {
      crew.Share<T>(
          tags, PLAIT_PART(Lanes<T> at) {
            at.StoreWhole(now, T(0));
            at.Store(leaving, T(0));
            at.Store(reaching, T(0));
          });
      hand_on_exactly(kCrfStart, 1);
    } else {
      const T* sums = sequence.sums + (t - 1) * tags;
      crew.Share<T>(
          tags, PLAIT_PART(Lanes<T> at) {
            const V sum = at.Load(sums, 1);
            at.Store(leaving, Select(sum < kFaint<T>, V(T(0)), at.LoadWhole(before) / sum));
          });
      crew.Sync();
      crew.Share<T>(
          tags, PLAIT_PART(Lanes<T> at) {
            const auto term = PLAIT_PART(int64_t from) {
              return chain.factors_from.Load(at, from) * leaving[from];
            };
            const V power = Exp(at.Load(scores, kMasked<T>));
            at.StoreWhole(now, SumOver<T>(tags, term) * power);
            at.Store(reaching, power * dy);
          });
      for (int64_t from = 0; from < tags; ++from) {
        if (sums[from] < kFaint<T> && before[from] != 0) {
          hand_on_exactly(kCrfMoves + from, before[from]);
        }
      }
    }

    const bool is_last = t == sequence.length - 1;
    if (is_last) add_to_weight(kCrfEnd, now);
    crew.Share<T>(
        tags,
        PLAIT_PART(Lanes<T> at) { at.Store(gradient.data + at_step, at.LoadWhole(now) * dy); });
    crew.Sync();
    if (crew.leads()) {
      const int64_t label = sequence.labels[t];
      gradient.data[at_step + label] -= dy;
      gradient.weight[WayIn(sequence.labels, t) * tags + label] -= dy;
      if (is_last) gradient.weight[kCrfEnd * tags + label] -= dy;
    }
    crew.Sync();
  }
}

template <typename T>
void CrfLossGrad(const KernelCall& k) {
  const Shape& shape = k.in[1].shape;
  const CrfBatch batch = ReadCrfBatch(k, k.in[2], k.in[3], shape);
  const Chain<T> chain = MakeChain<T>(k, k.in[4]);
  const int64_t tags = chain.tags, sequences = k.in[0].size(), size = k.out[1].size();
  const T* dy = k.in[0].data<T>();
  T *scores = k.in[1].data<T>(), *sums = k.in[5].data<T>();

  // Each job has a run of sequences and a table of its own, so no sum depends on the threads. The
  // tables together are at most a few times the size of the data.
  constexpr int64_t kMostTables = 256;
  const int64_t jobs = std::min({sequences, kMostTables, 1 + 4 * shape[0] / tags});
  const DType dtype = k.out[0].dtype;
  const Tensor tables = k.Scratch({jobs, size}, DType::kFloat64);
  const Tensor leaving = k.Scratch(shape, dtype), reaching = k.Scratch(shape, dtype);
  const CrfGradient<T> whole = {k.out[0].data<T>(), leaving.data<T>(), reaching.data<T>(),
                                tables.data<double>()};
  Fill(k, tables, 0);
  const auto room = [&](int64_t) { return 3 * Padded<T>(tags); };
  ForEachJob<T>(
      k, {jobs, tags, CrfWork(shape), room}, PLAIT_JOB(Crew crew, int64_t job, T * own) {
        CrfGradient<T> gradient = whole;
        gradient.weight += job * size;
        for (int64_t i = job * sequences / jobs; i < (job + 1) * sequences / jobs; ++i) {
          SpreadChances(crew, chain, CrfSequence<T>(batch, i, tags, scores, sums), dy[i], gradient,
                        own);
        }
      });

  const Tensor total = k.Scratch({1, size}, DType::kFloat64);
  const Tensor product = k.Scratch({tags, tags}, dtype);
  Reduce(k, Reduction::kSum, tables, total);
  MatMul(k, {1, tags, tags, shape[0]}, {leaving, /*transposed=*/true}, {reaching}, {product});
  const double* rest = total.data<double>();
  const T* passed = product.data<T>();
  T* dw = k.out[1].data<T>();
  ForEachJob<T>(
      k, {kCrfMoves + tags, tags, size, kNoRoom}, PLAIT_JOB(Crew crew, int64_t row, T*) {
        const int64_t from = row - kCrfMoves;
        crew.Each(
            tags, PLAIT_PART(int64_t to) {
              const T moved =
                  from < 0 ? 0 : chain.factors_from(from, to) * passed[from * tags + to];
              dw[row * tags + to] = static_cast<T>(rest[row * tags + to] + moved);
            });
      });
}
