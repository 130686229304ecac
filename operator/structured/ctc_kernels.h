// Connectionist temporal classification. See `jobs.h` for how this file is included.
//
// A sequence of L labels has L + 1 pairs of states: a blank, and the label after it. The last
// label, and any pairs that fill a vector, are dummies from which no path returns.

/// Probabilities, as `mantissa * 2^exponent`.
///
/// The states of one step of a long sequence differ by more than a double's range, and the faintest
/// may be those that matter in the end. With an exponent for each, nothing underflows, and a sum
/// needs no logarithm. Mantissas are at least 1, so 0 is a vastly negative exponent.
struct Chance {
  using V = Many<double>;

  static constexpr double kNever = -1e280;
  static constexpr double kLog2 = 0.693147180559945309417;

  PLAIT_CREW static Chance FromLog(V log) {
    const V bits = Max(log * (1 / kLog2), V(kNever));
    const V whole = Floor(bits);
    return {Exp((bits - whole) * kLog2), whole};
  }

  /// Also gives the share of the sum that is this term's.
  PLAIT_CREW Chance Plus(Chance other, V& share) const {
    const V larger = Larger(exponent, other.exponent);
    const V own = mantissa * PowerOfTwo(exponent - larger);
    const V sum = own + other.mantissa * PowerOfTwo(other.exponent - larger);
    share = own / sum;
    return {sum, larger};
  }

  PLAIT_CREW Chance Times(Chance other) const {
    const V product = mantissa * other.mantissa;
    const auto is_large = product > 0x1p64;
    return {Select(is_large, product * 0x1p-64, product),
            exponent + other.exponent + Select(is_large, V(64.0), V(0.0))};
  }

  V mantissa;
  V exponent;
};

/// The states of one sequence, in its job's room.
class Lattice {
 public:
  using V = Many<double>;

  /// How the paths end.
  struct Ending {
    double log_total;
    /// The share that ends in the last blank, and not in the last label.
    double in_blank;
  };

  static int64_t Room(const CtcSequence& sequence, bool keeps_shares) {
    return Pitch(sequence) * (kStateLines + (keeps_shares ? 2 * sequence.length : 0));
  }

  PLAIT_CREW Lattice(Crew crew, const CtcBatch& batch, int64_t job, double* room)
      : crew_(crew),
        batch_(batch),
        sequence_(batch.sequences[job]),
        pairs_(sequence_.num_labels + 1),
        labels_(batch.labels + sequence_.first_label),
        may_skip_(batch.may_skip + sequence_.first_label),
        pitch_(Pitch(sequence_)),
        room_(room) {}

  /// Sums over the paths. For `Descend`, it can keep which way each state was reached.
  template <bool kKeepsShares, typename T>
  PLAIT_CREW Ending Ascend(const T* log_p) const {
    crew_.Each(
        kStateLines * pitch_,
        PLAIT_PART(int64_t i) { room_[i] = i / pitch_ % 2 == 0 ? 1 : Chance::kNever; });
    crew_.Sync();
    if (crew_.leads()) Line(1)[0] = 0;  // Every path starts ahead of the first blank.
    crew_.Sync();

    for (int64_t t = 0; t < sequence_.length; ++t) {
      const T* row = log_p + Row(t);
      const Chance emit_blank = Chance::FromLog(double{row[batch_.blank]});
      const States before = StatesBefore(t), after = StatesBefore(t + 1);
      crew_.Share<double>(
          pairs_, PLAIT_PART(Lanes<double> at) {
            V blank_stays, label_stays;
            const Chance blank = Load(at, before.blanks);
            const Chance at_blank = blank.Plus(Load(at, before.labels - 1), blank_stays);
            const auto skips = at.LoadWhole(may_skip_) > 0.0;
            const Chance entering = {Select(skips, at_blank.mantissa, blank.mantissa),
                                     Select(skips, at_blank.exponent, blank.exponent)};
            const Chance at_label = Load(at, before.labels).Plus(entering, label_stays);
            Store(at, after.blanks, at_blank.Times(emit_blank));
            Store(at, after.labels, at_label.Times(Chance::FromLog(at.Gather(row, labels_))));
            if (kKeepsShares) {
              at.StoreWhole(Shares(t), blank_stays);
              at.StoreWhole(Shares(t) + pitch_, label_stays);
            }
          });
      crew_.Sync();
    }

    const States last = StatesBefore(sequence_.length);
    const double *blank = last.blanks + pairs_ - 1, *label = last.labels + pairs_ - 2;
    V in_blank;
    const Chance total = Chance{blank[0], blank[pitch_]}.Plus({label[0], label[pitch_]}, in_blank);
    crew_.Sync();
    const double bits = One(total.exponent) + log2(One(total.mantissa));
    return {bits < Chance::kNever / 2 ? kMasked<double> : bits * Chance::kLog2, One(in_blank)};
  }

  /// Hands the paths back through the shares, which gives the chance that each state is on the
  /// path. The gradient is the softmax less those, times `scale`.
  template <typename T>
  PLAIT_CREW void Descend(Ending ending, const T* log_p, T scale, T* dx) const {
    // A label's chance has two parts: paths that stay in it, and paths that leave it for the next
    // pair. The second crosses lanes, so it alternates between two lines.
    double *blanks = Line(0), *staying = Line(1);
    const auto leaving = PLAIT_PART(int64_t t) { return Line(2 + t % 2); };
    crew_.Each(
        kStateLines * pitch_, PLAIT_PART(int64_t i) { room_[i] = 0; });
    crew_.Sync();
    if (crew_.leads()) {
      blanks[pairs_ - 1] = ending.in_blank;
      leaving(sequence_.length)[pairs_ - 1] = 1 - ending.in_blank;
    }

    for (int64_t t = sequence_.length - 1; t >= 0; --t) {
      T* row = dx + Row(t);
      crew_.Share<T>(
          batch_.classes,
          PLAIT_PART(Lanes<T> at) { at.Store(row, Exp(at.Load(log_p + Row(t))) * scale); });
      crew_.Sync();
      V all_blanks = 0.0;
      crew_.Share<double>(
          pairs_, PLAIT_PART(Lanes<double> at) {
            const V blank = at.LoadWhole(blanks);
            const V label = at.LoadWhole(staying) + at.LoadWhole(leaving(t + 1) + 1);
            all_blanks += blank;
            at.Scatter(row, labels_, label * -double{scale});

            const V stays = label * at.LoadWhole(Shares(t) + pitch_);
            const V enters = label - stays;
            const V may_skip = enters * at.LoadWhole(may_skip_);
            const V at_blank = blank + may_skip;
            const V from_blank = at_blank * at.LoadWhole(Shares(t));
            at.StoreWhole(staying, stays);
            at.StoreWhole(blanks, from_blank + (enters - may_skip));
            at.StoreWhole(leaving(t), at_blank - from_blank);
          });
      const double blank = crew_.Sum(all_blanks);
      if (crew_.leads()) row[batch_.blank] -= static_cast<T>(blank * scale);
    }
  }

  /// Gives the sequence's rows from `first` on no gradient.
  template <typename T>
  PLAIT_CREW void Clear(int64_t first, T* dx) const {
    for (int64_t t = first; t < sequence_.rows; ++t) {
      crew_.Share<T>(
          batch_.classes, PLAIT_PART(Lanes<T> at) { at.Store(dx + Row(t), T(0)); });
    }
  }

 private:
  /// Mantissas and exponents, of blanks and of labels, before a step and after it.
  static constexpr int64_t kStateLines = 8;
  /// Each line has places ahead of its first pair, for the neighbours of the pairs at the ends.
  static constexpr int64_t kMargin = Padded<double>(1);

  /// Each is a line of mantissas, with a line of exponents after it.
  struct States {
    double* blanks;
    double* labels;
  };

  static constexpr int64_t Pitch(const CtcSequence& sequence) {
    return kMargin + Padded<double>(sequence.num_labels + 1);
  }

  PLAIT_CREW double* Line(int64_t i) const { return room_ + i * pitch_ + kMargin; }
  PLAIT_CREW States StatesBefore(int64_t t) const { return {Line(t % 2 * 4), Line(t % 2 * 4 + 2)}; }
  /// The share of each blank that was in it already, and in the next line that of each label.
  PLAIT_CREW double* Shares(int64_t t) const { return Line(kStateLines + 2 * t); }
  PLAIT_CREW int64_t Row(int64_t t) const {
    return (sequence_.first_row + t * batch_.row_step) * batch_.classes;
  }

  PLAIT_CREW Chance Load(Lanes<double> at, const double* line) const {
    return {at.LoadWhole(line), at.LoadWhole(line + pitch_)};
  }
  PLAIT_CREW void Store(Lanes<double> at, double* line, Chance x) const {
    at.StoreWhole(line, x.mantissa);
    at.StoreWhole(line + pitch_, x.exponent);
  }

  Crew crew_;
  CtcBatch batch_;
  CtcSequence sequence_;
  int64_t pairs_;
  const int64_t* labels_;
  const double* may_skip_;
  int64_t pitch_;
  double* room_;
};

template <typename T>
void CtcLoss(const CtcFields& p, const KernelCall& k) {
  const CtcPlan plan(p, k, k.in);
  const CtcBatch batch = plan.batch;
  const T* log_p = k.out[1].data<T>();
  T* loss = k.out[0].data<T>();
  WriteLogSoftmax(k, k.in[0], k.out[1]);

  const auto room = [&](int64_t job) { return Lattice::Room(plan.sequences[job], false); };
  ForEachJob<double>(
      k, {k.out[0].size(), plan.most_pairs, plan.work, room},
      PLAIT_JOB(Crew crew, int64_t job, double* own) {
        const double log_total = Lattice(crew, batch, job, own).Ascend<false>(log_p).log_total;
        if (crew.leads()) loss[job] = static_cast<T>(Max(0 - log_total, 0.0));
      });
}

template <typename T>
void CtcLossGrad(const CtcFields& p, const KernelCall& k) {
  const CtcPlan plan(p, k, {k.in.data() + 1, k.in.size() - 1});
  const CtcBatch batch = plan.batch;
  const bool averages = p.norm_by_times;
  const T *dy = k.in[0].data<T>(), *log_p = k.in[1].data<T>();
  T* dx = k.out[0].data<T>();

  const auto room = [&](int64_t job) { return Lattice::Room(plan.sequences[job], true); };
  ForEachJob<double>(
      k,
      {k.in[0].size(), std::max(plan.most_pairs, batch.classes), plan.work + k.out[0].size(), room},
      PLAIT_JOB(Crew crew, int64_t job, double* own) {
        const Lattice lattice(crew, batch, job, own);
        const Lattice::Ending ending = lattice.Ascend<true>(log_p);
        const int64_t length =
            ending.log_total == kMasked<double> ? 0 : batch.sequences[job].length;
        if (length > 0) lattice.Descend(ending, log_p, dy[job] / T(averages ? length : 1), dx);
        lattice.Clear(length, dx);
      });
}
