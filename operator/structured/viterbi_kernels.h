// The best paths of a conditional random field. See `jobs.h` for how this file is included.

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
  const Tensor wide_weight = Converted(k, k.in[2], DType::kFloat64);
  const double* weight = wide_weight.data<double>();
  int32_t* paths = k.out[0].data<int32_t>();
  const Tensor mistakes = k.Scratch({compares ? shape[0] : 0}, DType::kInt32);
  int32_t* is_wrong = mistakes.data<int32_t>();

  const Square<double> moves = MakeSquare<double>(k, wide_weight);
  ForEachJob<double>(
      k, {tags, tags, tags * tags, kNoRoom}, PLAIT_JOB(Crew crew, int64_t from, double*) {
        const double* row = weight + (kCrfMoves + from) * tags;
        crew.Each(
            tags, PLAIT_PART(int64_t to) { moves(from, to) = row[to]; });
      });

  const auto room = [&](int64_t job) { return host_offsets.length(job) * pitch; };
  ForEachJob<double>(
      k, {host_offsets.count(), tags, CrfWork(shape), room},
      PLAIT_JOB(Crew crew, int64_t job, double* best) {
        const int64_t first = offsets[job], length = offsets[job + 1] - first;
        for (int64_t t = 0; t < length; ++t) {
          crew.Share<double>(
              tags, PLAIT_PART(Lanes<double> at) {
                const auto way = PLAIT_PART(int64_t from) {
                  return moves.Load(at, from) + best[(t - 1) * pitch + from];
                };
                const V way_in =
                    t == 0 ? at.Load(weight + kCrfStart * tags) : MaxOver<double>(tags, way);
                at.StoreWhole(best + t * pitch, way_in + at.Load(data + (first + t) * tags));
              });
          crew.Sync();
        }
        if (!crew.leads()) return;

        // Only the best path needs back-pointers, so each is found again from the scores.
        for (int64_t t = length - 1; t >= 0; --t) {
          const int32_t next = t + 1 < length ? paths[first + t + 1] : -1;
          int32_t tag = 0;
          double top = kMasked<double>;
          for (int32_t i = 0; i < tags; ++i) {
            const double way_out = next < 0 ? weight[kCrfEnd * tags + i] : moves(i, next);
            const double score = best[t * pitch + i] + way_out;
            if (score > top) {
              tag = i;
              top = score;
            }
          }
          paths[first + t] = tag;
          if (compares) is_wrong[first + t] = tag != labels[first + t];
        }
      });
  if (compares) Store(k, mistakes, k.out[1]);
}
