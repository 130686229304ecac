#pragma once

// What passes between the registrations, which read and check labels and offsets on the host, and
// the kernels, which `jobs.h` describes.

#include <cstdint>
#include <vector>

#include "operator/attr.h"
#include "operator/kernel.h"
#include "operator/sequence/offsets.h"
#include "operator/wide_type.h"

namespace plait::op {

// CTCLoss.

struct CtcFields {
  enum Blank { kFirst, kLast };

  bool use_data_lengths;
  bool use_label_lengths;
  int blank_label;
  bool packed;
  bool norm_by_times;
};

struct CtcSequence {
  int64_t first_row;
  /// Its rows, padding included.
  int64_t rows;
  /// These two are 0 if the labels do not fit in the steps.
  int64_t length;
  int64_t num_labels;
  int64_t first_label;
};

/// A batch in either form. The arrays are on the kernel's device.
struct CtcBatch {
  int64_t classes;
  int64_t blank;
  /// From the row of one step to that of the next.
  int64_t row_step;
  const CtcSequence* sequences;
  /// One sequence's after another's, and then blanks as padding.
  const int64_t* labels;
  /// 1 where a label differs from the one before it, and else 0.
  const double* may_skip;
};

struct CtcPlan {
  /// `inputs` are those of `CTCLoss`. Fails, naming the sequence, on a bad label or length.
  CtcPlan(const CtcFields& p, const KernelCall& k, Span<const Tensor> inputs);

  std::vector<CtcSequence> sequences;
  CtcBatch batch;
  int64_t most_pairs = 1;
  int64_t work = 0;
};

void WriteLogSoftmax(const KernelCall& k, const Tensor& x, const Tensor& y);

void CtcLossCpu(const CtcFields& p, const KernelCall& k);
void CtcLossGradCpu(const CtcFields& p, const KernelCall& k);

// crf_loss and crf_decode.

/// Rows of the weight. The moves from tag i are in row `kCrfMoves + i`.
constexpr int64_t kCrfStart = 0;
constexpr int64_t kCrfEnd = 1;
constexpr int64_t kCrfMoves = 2;

/// On the kernel's device.
struct CrfBatch {
  const int64_t* offsets;
  const int64_t* labels;
};

// Both fail, naming the sequence, on a label that is no tag.
const int64_t* ReadTags(const KernelCall& k, const Tensor& label, const Offsets& offsets,
                        int64_t tags);
CrfBatch ReadCrfBatch(const KernelCall& k, const Tensor& label, const Tensor& offsets,
                      const Shape& data);

inline int64_t CrfWork(const Shape& data) { return data.size() * (8 + data[1] / 8); }

void CrfLossCpu(const KernelCall& k);
void CrfLossGradCpu(const KernelCall& k);
void CrfDecodeCpu(const KernelCall& k);

// lambda_rank_loss.

struct LambdaRankFields {
  int64_t ndcg_num;
  int64_t max_sort_size;
  Scalar grad_scale;
};

void LambdaRankLossCpu(const LambdaRankFields& p, const KernelCall& k);
void LambdaRankLossGradCpu(const LambdaRankFields& p, const KernelCall& k);

}  // namespace plait::op
