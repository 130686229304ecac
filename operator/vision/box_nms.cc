#include <map>

#include "operator/by_type.h"
#include "operator/primitives.h"
#include "operator/vision/ranking.h"
#include "operator/vision/rules.h"
#include "operator/vision/survivors.h"

namespace plait::op::vision {
namespace {

struct NmsParams : dmlc::Parameter<NmsParams> {
  Scalar overlap_thresh;
  Scalar valid_thresh;
  int topk;
  int coord_start;
  int score_index;
  int id_index;
  int background_id;
  bool force_suppress;
  int in_format;
  int out_format;
  PLAIT_PARAMS(NmsParams) {
    DMLC_DECLARE_FIELD(overlap_thresh)
        .set_default(0.5)
        .describe("A box goes if its intersection over union with a better one exceeds this.");
    DMLC_DECLARE_FIELD(valid_thresh).set_default(0).describe("A score must exceed this.");
    DMLC_DECLARE_FIELD(topk).set_default(-1).describe(
        "How many of the best boxes compete; all if negative. With 0, the result is the data.");
    DMLC_DECLARE_FIELD(coord_start)
        .set_default(2)
        .set_lower_bound(0)
        .describe("The first of the box's four columns.");
    DMLC_DECLARE_FIELD(score_index)
        .set_default(1)
        .set_lower_bound(0)
        .describe("The score's column.");
    DMLC_DECLARE_FIELD(id_index).set_default(-1).describe("The class's column; none if negative.");
    DMLC_DECLARE_FIELD(background_id).set_default(-1).describe("Drops the boxes of this class.");
    DMLC_DECLARE_FIELD(force_suppress)
        .set_default(false)
        .describe("Lets a box suppress those of other classes too.");
    AsBoxFormat(DMLC_DECLARE_FIELD(in_format), kCorners).describe(kFormatDoc);
    AsBoxFormat(DMLC_DECLARE_FIELD(out_format), kCorners).describe("The same, for the result.");
  }

  Shape ResultShape(Span<const Shape> in) const {
    const Shape& data = in[0];
    PLAIT_CHECK(data.rank() >= 2, "the data must have shape (..., boxes, columns)");
    const int64_t columns = data[data.rank() - 1];
    PLAIT_CHECK(coord_start <= columns - 4 && score_index < columns && id_index < columns,
                "coord_start=", coord_start, ", score_index=", score_index,
                " and id_index=", id_index, " must name columns among the data's ", columns);
    return data;
  }
};

/// The boxes of one image.
template <typename T>
struct Table {
  T* Row(int64_t index) const { return values + index * columns; }

  T* values;
  int64_t rows;
  int64_t columns;
};

/// The rows that survive, the best first.
template <typename T>
std::vector<int64_t> Suppress(const NmsParams& p, Table<T> boxes) {
  const T least = p.valid_thresh.As<T>(), threshold = p.overlap_thresh.As<T>();
  Candidates<T> candidates;
  for (int64_t i = 0; i < boxes.rows; ++i) {
    const T* row = boxes.Row(i);
    if (row[p.score_index] > least && (p.id_index < 0 || row[p.id_index] != T(p.background_id))) {
      candidates.emplace_back(row[p.score_index], i);
    }
  }
  Rank(candidates, p.topk);

  std::map<int64_t, Survivors<T>> by_class;
  std::vector<int64_t> kept;
  for (const Candidate<T>& candidate : candidates) {
    const T* row = boxes.Row(candidate.index);
    const int64_t id = p.id_index < 0 || p.force_suppress ? 0 : Convert<int64_t>(row[p.id_index]);
    const Box<T> box = Box<T>::Read(row + p.coord_start, p.in_format);
    if (by_class[id].Admit(box, threshold)) kept.push_back(candidate.index);
  }
  return kept;
}

/// Calls `move(from, to)` for each row that survives, with its offsets in `data` and in the result.
template <typename T, typename Move>
void ForEachSurvivor(const NmsParams& p, const Tensor& data, Move move) {
  const int rank = data.shape.rank();
  const int64_t rows = data.shape[rank - 2], columns = data.shape[rank - 1];
  ParallelFor(data.shape.Product(0, rank - 2), [&](int64_t image) {
    int64_t to = image * rows * columns;
    const int64_t start = to;
    for (const int64_t row : Suppress(p, Table<T>{data.data<T>() + start, rows, columns})) {
      move(start + row * columns, to);
      to += columns;
    }
  });
}

template <typename T>
void Nms(const NmsParams& p, const KernelCall& k) {
  if (p.topk == 0) return Store(k, k.in[0], k.out[0]);
  Fill(k, k.out[0], -1);
  const int64_t columns = k.in[0].shape.extents().back();
  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  ForEachSurvivor<T>(p, k.in[0], [&](int64_t from, int64_t to) {
    std::copy_n(x + from, columns, y + to);
    T* box = y + to + p.coord_start;
    if (p.in_format != p.out_format) Box<T>::Read(box, p.in_format).Write(box, p.out_format);
  });
}

// Suppressing again spares inference, which is the common use, a record of what survived.
template <typename T>
void NmsGrad(const NmsParams& p, const KernelCall& k) {
  if (p.topk == 0) return Store(k, k.in[0], k.out[0]);
  Fill(k, k.out[0], 0);
  const int64_t columns = k.in[0].shape.extents().back();
  const T* dy = k.in[0].data<T>();
  T* dx = k.out[0].data<T>();
  ForEachSurvivor<T>(p, k.in[1], [&](int64_t from, int64_t to) {
    std::copy_n(dy + to, columns, dx + from);
    if (p.in_format == p.out_format) return;
    for (int axis = 0; axis < 2; ++axis) {
      T* pair = dx + from + p.coord_start + axis;
      const T a = pair[0], b = pair[2];
      pair[0] = p.in_format == kCorners ? a / 2 - b : a + b;
      pair[2] = p.in_format == kCorners ? a / 2 + b : (b - a) / 2;
    }
  });
}

PLAIT_OP(_contrib_box_nms, NmsParams)
    .Alias("_contrib_box_non_maximum_suppression")
    .Doc("Non-maximum suppression: drops each box that a better one, itself kept, overlaps much.")
    .Input("data", "Of shape (..., boxes, columns). A row holds a score, a box and anything else.")
    .Output("output0", "The rows that survive, the best first, and then rows of -1.")
    .DTypes(kFloats)
    .InferShape(InferResult<NmsParams>)
    .Gradient([](const NmsParams&, Backward& b) { return ApplyGradient("_box_nms_grad", b); })
    .OnHost(PLAIT_BY_TYPE(kReals, in[0], Nms));

PLAIT_OP(_box_nms_grad, NmsParams)
    .Doc("The gradient of box_nms.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.")
    .DTypes(kFloats)
    .InferShape(InferGradients<NmsParams, 1>)
    .OnHost(PLAIT_BY_TYPE(kReals, in[0], NmsGrad));

}  // namespace
}  // namespace plait::op::vision
