#include "operator/cuda/for_each.cuh"
#include "operator/gpu_kernel.h"
#include "operator/nn/chosen_rows.h"
#include "operator/nn/team.cuh"

namespace plait::op {
namespace {

// A team for each score, whose threads read neighbouring items of the row.
template <typename Stored, typename T>
void ScoreRows(const KernelCall& k, ChosenRows chosen, const T* x, const Stored* table,
               const Stored* bias, T padding, T* y) {
  const int64_t count = chosen.samples * chosen.each;
  const cuda::Divisor each(chosen.each);
  const auto score = [=] __device__(const cuda::Team& team, int64_t i) {
    const int64_t id = i < count ? chosen.ids[i] : -1;
    const int64_t sample = each.Divide(i).quotient;
    T sum = 0;
    team.Share(chosen.IsRow(id) ? chosen.width : 0, [&](int64_t at) {
      sum += x[sample * chosen.width + at] * Convert<T>(table[id * chosen.width + at]);
    });
    sum = team.Sum(sum);
    if (!team.leads()) return;
    y[i] = !chosen.IsRow(id) ? padding : bias != nullptr ? sum + Convert<T>(bias[id]) : sum;
  };
  cuda::ForEachTeam(*k.stream, count, cuda::TeamWidth(chosen.width), score);
}

template <typename Stored, typename T>
void MixRows(const KernelCall& k, ChosenRows chosen, const T* shares, const Stored* table, T* y) {
  ForEach(
      k, {chosen.samples, chosen.width}, PLAIT_BODY(int64_t sample, int64_t at) {
        T sum = 0;
        for (int64_t i = sample * chosen.each; i < (sample + 1) * chosen.each; ++i) {
          const int64_t id = chosen.ids[i];
          if (chosen.IsRow(id)) sum += shares[i] * Convert<T>(table[id * chosen.width + at]);
        }
        y[sample * chosen.width + at] = sum;
      });
}

void ScoreRowsGpu(const SelectiveFields& p, const KernelCall& k) {
  CheckColumns(k);
  RunOnChosenRows(k, [&](const ChosenRows& chosen, const Tensor& x, const Tensor& y) {
    Dispatch<kFloats>(k.in[2].dtype, [&](auto tag) {
      using Stored = PLAIT_TYPE(tag);
      using T = Widened<Stored>;
      const Stored* bias = p.no_bias ? nullptr : k.in[3].data<Stored>();
      ScoreRows(k, chosen, x.data<T>(), k.in[2].data<Stored>(), bias, p.pad_value.As<T>(),
                y.data<T>());
    });
  });
}
PLAIT_GPU_KERNEL(selective_fully_connected, SelectiveFields, ScoreRowsGpu, kTakesHalves);

void MixRowsGpu(const KernelCall& k) {
  RunOnChosenRows(k, [&](const ChosenRows& chosen, const Tensor& x, const Tensor& y) {
    Dispatch<kFloats>(k.in[2].dtype, [&](auto tag) {
      using Stored = PLAIT_TYPE(tag);
      using T = Widened<Stored>;
      MixRows(k, chosen, x.data<T>(), k.in[2].data<Stored>(), y.data<T>());
    });
  });
}
PLAIT_GPU_KERNEL(_mix_rows, void, MixRowsGpu, kTakesHalves);

}  // namespace
}  // namespace plait::op
