// Linear-chain conditional random fields. See `jobs.h` for how this file is included.
//
// The loss walks each sequence from its end, and keeps for each tag the logarithm of the sum over
// the paths that go on from it. A step takes one exponential and one logarithm for each tag, since
// exp(move + score) is a factor that all steps share times exp(score). Where that product is so
// faint that terms may have underflowed, the step takes an exponential for each pair instead.
//
// The gradient walks from the start. It hands the chance of each tag on to the next tags, in
// proportion to their terms in its sum.

/// Sums from here up have lost nothing that shows, and their reciprocals are far from overflow.
template <typename T>
constexpr T kFaint = std::is_same_v<T, float> ? T(1e-20) : T(1e-150);

/// What to subtract from scores ahead of an exponential, given the largest.
template <typename T, typename V>
PLAIT_CREW V ShiftFor(V largest) {
  return Select(largest == kMasked<T>, V(T(0)), largest);
}

/// The weight, and tables that are made from it. Those have padded rows, `pitch` apart.
template <typename T>
struct Chain {
  PLAIT_CREW const T* Row(int64_t row) const { return weight + row * tags; }

  int64_t tags;
  int64_t pitch;
  const T* weight;
  /// The largest move from each tag.
  T* ceilings;
  /// exp(move - ceiling), by the tag that a move leaves.
  T* factors_from;
  /// The same, and the moves themselves, by the tag that a move reaches.
  T* factors_to;
  T* moves_to;
};

template <typename T>
Chain<T> MakeChain(const KernelCall& k, const Tensor& weight) {
  const int64_t tags = weight.shape[1], pitch = Padded<T>(tags), size = tags * pitch;
  const Tensor tables = k.Scratch({3 * size + pitch}, weight.dtype);
  Fill(k, tables, 1);  // So that the padding is never faint.
  T* first = tables.data<T>();
  const Chain<T> chain = {tags,  pitch,        weight.data<T>(), first + 3 * size,
                          first, first + size, first + 2 * size};
  ForEachJob<T>(
      k, {tags, tags, 4 * size, kNoRoom}, PLAIT_JOB(Crew crew, int64_t from, T*) {
        const T* moves = chain.Row(kCrfMoves + from);
        T* factors = chain.factors_from + from * pitch;
        Many<T> largest = kMasked<T>;
        crew.Share<T>(
            tags,
            PLAIT_PART(Lanes<T> at) { largest = Larger(largest, at.Load(moves, kMasked<T>)); });
        const T ceiling = ShiftFor<T>(crew.Max(largest));
        if (crew.leads()) chain.ceilings[from] = ceiling;
        crew.Share<T>(
            tags, PLAIT_PART(Lanes<T> at) {
              at.StoreWhole(factors, Exp(at.Load(moves, kMasked<T>) - ceiling));
            });
        crew.Each(
            tags, PLAIT_PART(int64_t to) {
              chain.factors_to[to * pitch + from] = factors[to];
              chain.moves_to[to * pitch + from] = moves[to];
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
  const int64_t tags = chain.tags, pitch = chain.pitch;
  T *unshifted = room, *powers = room + pitch;
  double shifts = 0;
  for (int64_t t = sequence.length - 1; t >= 0; --t) {
    T* scores = sequence.scores + t * tags;
    V largest = kMasked<T>;
    crew.Share<T>(
        tags, PLAIT_PART(Lanes<T> at) {
          const auto term = PLAIT_PART(int64_t to) {
            return at.LoadWhole(chain.factors_to + to * pitch) * powers[to];
          };
          const bool is_last = t == sequence.length - 1;
          const V sum = is_last ? V(T(1)) : SumOver<T>(tags, term);
          V onwards =
              is_last ? at.Load(chain.Row(kCrfEnd)) : Log(sum) + at.LoadWhole(chain.ceilings);
          if (Any(sum < kFaint<T>)) {
            const auto exponent = PLAIT_PART(int64_t to) {
              return at.LoadWhole(chain.moves_to + to * pitch) + scores[tags + to];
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

  const auto room = [&](int64_t) { return 2 * chain.pitch; };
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

/// Writes the data's gradient for a sequence that is not empty, and adds the weight's to `dw`,
/// whose rows are padded. `room` holds three such rows.
template <typename T>
PLAIT_CREW void SpreadChances(Crew crew, const Chain<T>& chain, const CrfSequence<T>& sequence,
                              T dy, T* dx, T* dw, T* room) {
  using V = Many<T>;
  const int64_t tags = chain.tags, pitch = chain.pitch;
  const auto add = PLAIT_PART(Lanes<T> at, T * to, V x) {
    at.StoreWhole(to, at.LoadWhole(to) + x);
  };
  const auto chances = PLAIT_PART(int64_t t) { return room + t % 2 * pitch; };
  T* ratios = room + 2 * pitch;

  for (int64_t t = 0; t < sequence.length; ++t) {
    const T* scores = sequence.scores + t * tags;
    T* now = chances(t);
    const auto hand_on_exactly = PLAIT_PART(int64_t row, T chance) {
      const Entries<T> entries(crew, tags, chain.Row(row), scores);
      crew.Share<T>(
          tags, PLAIT_PART(Lanes<T> at) {
            const V pair = entries.Term(at) * (chance / entries.total);
            add(at, now, pair);
            add(at, dw + row * pitch, pair * dy);
          });
    };

    if (t == 0) {
      crew.Share<T>(
          tags, PLAIT_PART(Lanes<T> at) { at.StoreWhole(now, T(0)); });
      hand_on_exactly(kCrfStart, 1);
    } else {
      const T *before = chances(t - 1), *sums = sequence.sums + (t - 1) * tags;
      crew.Share<T>(
          tags, PLAIT_PART(Lanes<T> at) {
            const V sum = at.Load(sums, 1);
            at.StoreWhole(ratios, Select(sum < kFaint<T>, V(T(0)), at.LoadWhole(before) / sum));
          });
      crew.Sync();
      crew.Share<T>(
          tags, PLAIT_PART(Lanes<T> at) {
            const V power = Exp(at.Load(scores, kMasked<T>)), weighted = power * dy;
            const auto term = PLAIT_PART(int64_t from) {
              const V part = at.LoadWhole(chain.factors_from + from * pitch) * ratios[from];
              add(at, dw + (kCrfMoves + from) * pitch, part * weighted);
              return part;
            };
            at.StoreWhole(now, SumOver<T>(tags, term) * power);
          });
      for (int64_t from = 0; from < tags; ++from) {
        if (sums[from] < kFaint<T> && before[from] != 0) {
          hand_on_exactly(kCrfMoves + from, before[from]);
        }
      }
    }

    const bool is_last = t == sequence.length - 1;
    crew.Share<T>(
        tags, PLAIT_PART(Lanes<T> at) {
          const V gradient = at.LoadWhole(now) * dy;
          at.Store(dx + t * tags, gradient);
          if (is_last) add(at, dw + kCrfEnd * pitch, gradient);
        });
    crew.Sync();
    if (crew.leads()) {
      const int64_t label = sequence.labels[t];
      dx[t * tags + label] -= dy;
      dw[WayIn(sequence.labels, t) * pitch + label] -= dy;
      if (is_last) dw[kCrfEnd * pitch + label] -= dy;
    }
    crew.Sync();
  }
}

template <typename T>
void CrfLossGrad(const KernelCall& k) {
  const Shape& shape = k.in[1].shape;
  const CrfBatch batch = ReadCrfBatch(k, k.in[2], k.in[3], shape);
  const Chain<T> chain = MakeChain<T>(k, k.in[4]);
  const int64_t tags = chain.tags, pitch = chain.pitch, sequences = k.in[0].size();
  const T* dy = k.in[0].data<T>();
  T *scores = k.in[1].data<T>(), *sums = k.in[5].data<T>();
  T *dx = k.out[0].data<T>(), *dw = k.out[1].data<T>();

  // Each job has a run of sequences and a table of its own, so no sum depends on the threads. The
  // tables together are at most a few times the size of the data.
  constexpr int64_t kMostTables = 256;
  const int64_t tables = std::min({sequences, kMostTables, 1 + 4 * shape[0] / tags});
  const int64_t size = (kCrfMoves + tags) * pitch;
  T* parts = k.Scratch<T>(tables * size);
  const auto room = [&](int64_t) { return 3 * pitch; };
  ForEachJob<T>(
      k, {tables, tags, CrfWork(shape), room}, PLAIT_JOB(Crew crew, int64_t job, T * own) {
        T* part = parts + job * size;
        crew.Share<T>(
            size, PLAIT_PART(Lanes<T> at) { at.StoreWhole(part, T(0)); });
        crew.Sync();
        for (int64_t i = job * sequences / tables; i < (job + 1) * sequences / tables; ++i) {
          const CrfSequence<T> sequence(batch, i, tags, scores, sums);
          SpreadChances(crew, chain, sequence, dy[i], dx + sequence.first * tags, part, own);
        }
      });

  ForEachJob<T>(
      k, {kCrfMoves + tags, tags, tables * size / 8, kNoRoom},
      PLAIT_JOB(Crew crew, int64_t row, T*) {
        crew.Share<T>(
            tags, PLAIT_PART(Lanes<T> at) {
              const auto term = PLAIT_PART(int64_t table) {
                return at.LoadWhole(parts + table * size + row * pitch);
              };
              at.Store(dw + row * tags, SumOver<T>(tables, term));
            });
      });
}

/// Viterbi's algorithm. It adds in float64, where the scores of long paths still tell them apart.
inline void CrfDecode(const KernelCall& k) {
  using V = Many<double>;
  const Shape& shape = k.in[0].shape;
  const int64_t tags = shape[1], pitch = Padded<double>(tags);
  const Offsets host_offsets(k, k.in[1], shape[0]);
  const bool compares = k.out.size() > 1;
  const int64_t* labels = compares ? ReadTags(k, k.in[3], host_offsets, tags) : nullptr;
  const int64_t* offsets = OnDevice(k, host_offsets.values());
  const double* data = Converted(k, k.in[0], DType::kFloat64).data<double>();
  const double* weight = Converted(k, k.in[2], DType::kFloat64).data<double>();
  int32_t* paths = k.out[0].data<int32_t>();
  const Tensor mistakes = k.Scratch({compares ? shape[0] : 0}, DType::kInt32);
  int32_t* is_wrong = mistakes.data<int32_t>();

  const auto room = [&](int64_t job) { return host_offsets.length(job) * pitch; };
  ForEachJob<double>(
      k, {host_offsets.count(), tags, CrfWork(shape), room},
      PLAIT_JOB(Crew crew, int64_t job, double* best) {
        const int64_t first = offsets[job], length = offsets[job + 1] - first;
        const double* moves = weight + kCrfMoves * tags;
        for (int64_t t = 0; t < length; ++t) {
          crew.Share<double>(
              tags, PLAIT_PART(Lanes<double> at) {
                const auto way = PLAIT_PART(int64_t from) {
                  return at.Load(moves + from * tags) + best[(t - 1) * pitch + from];
                };
                const V way_in =
                    t == 0 ? at.Load(weight + kCrfStart * tags) : MaxOver<double>(tags, way);
                at.StoreWhole(best + t * pitch, way_in + at.Load(data + (first + t) * tags));
              });
          crew.Sync();
        }
        if (!crew.leads()) return;

        // Only the best path needs back-pointers, so each is found again from the scores.
        const double* ways_out = weight + kCrfEnd * tags;
        for (int64_t t = length - 1, apart = 1; t >= 0; --t, apart = tags) {
          int32_t tag = 0;
          double top = kMasked<double>;
          for (int64_t i = 0; i < tags; ++i) {
            const double score = best[t * pitch + i] + ways_out[i * apart];
            if (score > top) tag = static_cast<int32_t>(i), top = score;
          }
          paths[first + t] = tag;
          if (compares) is_wrong[first + t] = tag != labels[first + t];
          ways_out = moves + tag;
        }
      });
  if (compares) Store(k, mistakes, k.out[1]);
}
