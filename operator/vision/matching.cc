// Greedy matching, on its own and as the step that gives SSD's anchors their targets.

#include "operator/by_type.h"
#include "operator/primitives.h"
#include "operator/tensor/positions.h"
#include "operator/vision/box.h"
#include "operator/vision/multibox.h"
#include "operator/vision/ranking.h"

namespace plait::op::vision {
namespace {

/// Calls `match(row, column)` for the best pair whose row and column are both free, until there is
/// none or there are `limit` matches. A pair's index is `row * columns + column`.
template <typename T, typename Match>
void MatchGreedily(Candidates<T> pairs, int64_t rows, int64_t columns, int64_t limit, Match match) {
  // A heap, because the matches are mostly made long before the pairs run out.
  const auto is_worse = [](const Candidate<T>& a, const Candidate<T>& b) { return b < a; };
  std::make_heap(pairs.begin(), pairs.end(), is_worse);
  std::vector<bool> row_taken(rows), column_taken(columns);
  for (limit = std::min({limit, rows, columns}); limit > 0 && !pairs.empty(); pairs.pop_back()) {
    std::pop_heap(pairs.begin(), pairs.end(), is_worse);
    const int64_t row = pairs.back().index / columns, column = pairs.back().index % columns;
    if (row_taken[row] || column_taken[column]) continue;
    row_taken[row] = column_taken[column] = true;
    match(row, column);
    --limit;
  }
}

struct MatchingParams : dmlc::Parameter<MatchingParams> {
  bool is_ascend;
  Scalar threshold;
  int topk;
  PLAIT_PARAMS(MatchingParams) {
    DMLC_DECLARE_FIELD(is_ascend).set_default(false).describe("Makes lower scores the better.");
    DMLC_DECLARE_FIELD(threshold).describe("A pair's score must be better than this.");
    DMLC_DECLARE_FIELD(topk).set_default(-1).describe("If positive, the most matches to make.");
  }
};

void InferMatching(const MatchingParams&, Shapes& s) {
  if (!s.in(0).has_rank()) return;
  const Shape& scores = s.in(0);
  PLAIT_CHECK(scores.rank() >= 2, "the data must have shape (..., rows, columns)");
  Shape partners(Ints(scores.begin(), scores.end() - 1));
  s.SetOut(0, partners);
  partners[scores.rank() - 2] = scores[scores.rank() - 1];
  s.SetOut(1, partners);
}

void CheckPartnersFit(const MatchingParams&, Span<const Shape> in, Span<const DType> dtypes) {
  const int64_t length = std::max(in[0][in[0].rank() - 2], in[0][in[0].rank() - 1]);
  CheckPositionsFit(length, dtypes[0], "Cast the data to a wider dtype");
}

template <typename T>
void Matching(const MatchingParams& p, const KernelCall& k) {
  Fill(k, k.out[0], -1);
  Fill(k, k.out[1], -1);
  const Shape& shape = k.in[0].shape;
  const int64_t rows = shape[shape.rank() - 2], columns = shape[shape.rank() - 1];
  const T sign = p.is_ascend ? -1 : 1, least = sign * p.threshold.As<T>();
  ParallelFor(shape.Product(0, shape.rank() - 2), [&](int64_t n) {
    const T* scores = k.in[0].data<T>() + n * rows * columns;
    Candidates<T> pairs;
    for (int64_t i = 0; i < rows * columns; ++i) {
      if (sign * scores[i] > least) pairs.emplace_back(sign * scores[i], i);
    }
    const int64_t limit = p.topk > 0 ? p.topk : rows;
    MatchGreedily(std::move(pairs), rows, columns, limit, [&](int64_t row, int64_t column) {
      k.out[0].data<T>()[n * rows + row] = T(column);
      k.out[1].data<T>()[n * columns + column] = T(row);
    });
  });
}

PLAIT_OP(_contrib_bipartite_matching, MatchingParams)
    .Doc("Pairs rows with columns greedily, each time taking the best score whose two are free.")
    .Input("data", "Scores, of shape (..., rows, columns).")
    .Output("output0", "Each row's column, or -1.")
    .Output("output1", "Each column's row, or -1.")
    .DTypes(kFloats)
    .InferShape(InferMatching)
    .CheckInputs(CheckPartnersFit)
    .ZeroGradient()
    .OnHost(PLAIT_BY_TYPE(kReals, in[0], Matching));

struct TargetParams : dmlc::Parameter<TargetParams> {
  Scalar overlap_threshold;
  Scalar ignore_label;
  Scalar negative_mining_ratio;
  Scalar negative_mining_thresh;
  int minimum_negative_samples;
  Reals variances;
  PLAIT_PARAMS(TargetParams) {
    DMLC_DECLARE_FIELD(overlap_threshold)
        .set_default(0.5)
        .describe("If positive, each anchor that overlaps an object by more is matched too.");
    DMLC_DECLARE_FIELD(ignore_label)
        .set_default(-1)
        .describe("The class of an anchor that is neither matched nor chosen as background.");
    DMLC_DECLARE_FIELD(negative_mining_ratio)
        .set_default(-1)
        .describe(
            "If positive, only this many anchors for each matched one are background: those that "
            "cls_pred is least sure of.");
    DMLC_DECLARE_FIELD(negative_mining_thresh)
        .set_default(0.5)
        .describe("They must overlap every object by less than this.");
    DMLC_DECLARE_FIELD(minimum_negative_samples)
        .set_default(0)
        .describe("At least this many are chosen, if there are so many.");
    AsVariances(DMLC_DECLARE_FIELD(variances));
  }
};

void InferTargets(const TargetParams&, Shapes& s) {
  if (!AllKnown(s.inputs())) return;
  const int64_t anchors = CountAnchors(s.in(0));
  const Shape &labels = s.in(1), &logits = s.in(2);
  PLAIT_CHECK(labels.rank() == 3 && labels[2] >= 5,
              "label must have shape (batch, objects, 5 or more), got ", labels);
  CheckFits("cls_pred", logits, {labels[0], kAny, anchors}, "batch, classes, anchors");
  PLAIT_CHECK(logits[1] > 0, "cls_pred must have a class for the background");
  s.SetOut(0, {labels[0], 4 * anchors});
  s.SetOut(1, {labels[0], 4 * anchors});
  s.SetOut(2, {labels[0], anchors});
}

/// Works out the targets of one image.
template <typename T>
class Targets {
 public:
  Targets(const TargetParams& p, const KernelCall& k, int64_t image)
      : p_(p), k_(k), image_(image), count_(k.in[0].shape[1]), claims_(count_) {
    const int64_t rows = k.in[1].shape[1], columns = k.in[1].shape[2];
    const T* labels = k.in[1].data<T>() + image * rows * columns;
    for (int64_t i = 0; i < rows && labels[i * columns] != -1; ++i) {
      objects_.push_back({labels[i * columns], Box<T>::Read(labels + i * columns + 1)});
    }
  }

  /// Leaves alone what belongs to the anchors that are ignored.
  void Write() {
    if (objects_.empty()) return;
    MatchAnchors();
    const auto variances = BoxCode<T>::Read(p_.variances);
    int64_t matched = 0;
    for (int64_t i = 0; i < count_; ++i) {
      if (!claims_[i].is_matched) continue;
      const Object& object = objects_[claims_[i].object];
      (Anchor(i).Encode(object.box) / variances).Write(Output(0, 4) + 4 * i);
      std::fill_n(Output(1, 4) + 4 * i, 4, T(1));
      Output(2, 1)[i] = object.id + 1;
      ++matched;
    }
    for (const Candidate<T>& anchor : Background(matched)) Output(2, 1)[anchor.index] = 0;
  }

 private:
  struct Object {
    T id;
    Box<T> box;
  };
  struct Claim {
    int64_t object = 0;
    T most_overlap = 0;
    bool is_matched = false;
  };

  Box<T> Anchor(int64_t index) const { return Box<T>::Read(k_.in[0].data<T>() + 4 * index); }
  T* Output(int index, int64_t per_anchor) const {
    return k_.out[index].data<T>() + image_ * count_ * per_anchor;
  }

  void MatchAnchors() {
    constexpr T kLeastOverlap = T(1e-6);
    const T threshold = p_.overlap_threshold.As<T>();
    const auto objects = static_cast<int64_t>(objects_.size());
    Candidates<T> pairs;
    for (int64_t i = 0; i < count_; ++i) {
      Claim& claim = claims_[i];
      for (int64_t j = 0; j < objects; ++j) {
        const T overlap = Anchor(i).Overlap(objects_[j].box);
        if (overlap > kLeastOverlap) pairs.emplace_back(overlap, i * objects + j);
        if (overlap > claim.most_overlap)
          claim = {j, overlap, threshold > 0 && overlap > threshold};
      }
    }
    // Each object also gets an anchor of its own, however little they overlap.
    MatchGreedily(std::move(pairs), count_, objects, objects, [&](int64_t anchor, int64_t object) {
      claims_[anchor].object = object;
      claims_[anchor].is_matched = true;
    });
  }

  T BackgroundChance(int64_t anchor) const {
    const int64_t classes = k_.in[2].shape[1];
    const T* logits = k_.in[2].data<T>() + image_ * classes * count_ + anchor;
    T most = logits[0], sum = 0;
    for (int64_t c = 1; c < classes; ++c) most = Max(most, logits[c * count_]);
    for (int64_t c = 0; c < classes; ++c) sum += Exp(logits[c * count_] - most);
    return Exp(logits[0] - most) / sum;
  }

  Candidates<T> Background(int64_t matched) const {
    const T ratio = p_.negative_mining_ratio.As<T>(), limit = p_.negative_mining_thresh.As<T>();
    const bool mines = ratio > 0;
    const int64_t wanted =
        std::max<int64_t>(Convert<int64_t>(T(matched) * ratio), p_.minimum_negative_samples);
    if (mines && wanted <= 0) return {};
    Candidates<T> anchors;
    for (int64_t i = 0; i < count_; ++i) {
      if (claims_[i].is_matched || (mines && !(claims_[i].most_overlap < limit))) continue;
      anchors.emplace_back(mines ? -BackgroundChance(i) : 0, i);
    }
    if (mines) Rank(anchors, wanted);
    return anchors;
  }

  const TargetParams& p_;
  const KernelCall& k_;
  const int64_t image_;
  const int64_t count_;
  std::vector<Object> objects_;
  std::vector<Claim> claims_;
};

template <typename T>
void MakeTargets(const TargetParams& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  Fill(k, k.out[1], 0);
  Fill(k, k.out[2], p.ignore_label);
  ParallelFor(k.in[1].shape[0], [&](int64_t image) { Targets<T>(p, k, image).Write(); });
}

PLAIT_OP(_contrib_MultiBoxTarget, TargetParams)
    .Doc(
        "Matches SSD's anchors with the objects in each image, and gives what the network should "
        "predict for them. In an image with no object, every anchor is ignored.")
    .Input("anchor", kAnchorsDoc)
    .Input("label",
           "Of shape (batch, objects, 5 or more): a class, then corners. Class -1 ends a list.")
    .Input("cls_pred", "Logits, of shape (batch, classes, anchors). The background's come first.")
    .Output("loc_target", "Of shape (batch, anchors * 4): each matched anchor's code, and else 0.")
    .Output("loc_mask", "Of the same shape: 1 for a matched anchor, and else 0.")
    .Output("cls_target", "Of shape (batch, anchors): the object's class + 1, or 0 for background.")
    .Check(CheckVariances<TargetParams>)
    .DTypes(kFloats)
    .InferShape(InferTargets)
    .ZeroGradient()
    .OnHost(PLAIT_BY_TYPE(kReals, in[0], MakeTargets));

}  // namespace
}  // namespace plait::op::vision
