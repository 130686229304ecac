// From a network's predictions for its anchors to a list of boxes: SSD's detections, and the region
// proposals of Faster R-CNN (Ren et al., 2015).

#include <map>

#include "operator/by_type.h"
#include "operator/primitives.h"
#include "operator/vision/multibox.h"
#include "operator/vision/ranking.h"
#include "operator/vision/survivors.h"

namespace plait::op::vision {
namespace {

struct DetectionParams : dmlc::Parameter<DetectionParams> {
  bool clip;
  Scalar threshold;
  int background_id;
  Scalar nms_threshold;
  bool force_suppress;
  Reals variances;
  int nms_topk;
  PLAIT_PARAMS(DetectionParams) {
    DMLC_DECLARE_FIELD(clip).set_default(true).describe("Cuts the boxes to lie in the image.");
    DMLC_DECLARE_FIELD(threshold).set_default(0.01).describe("The least score of a detection.");
    DMLC_DECLARE_FIELD(background_id)
        .set_default(0)
        .set_lower_bound(0)
        .describe("The class that is no object. The result numbers the others without it.");
    DMLC_DECLARE_FIELD(nms_threshold)
        .set_default(0.5)
        .describe(
            "The overlap from which a better box suppresses another. Outside (0, 1], nothing is "
            "sorted or suppressed.");
    DMLC_DECLARE_FIELD(force_suppress)
        .set_default(false)
        .describe("Lets a box suppress those of other classes too.");
    AsVariances(DMLC_DECLARE_FIELD(variances));
    DMLC_DECLARE_FIELD(nms_topk).set_default(-1).describe(
        "If positive, how many of the best boxes compete.");
  }

  Shape ResultShape(Span<const Shape> in) const {
    const int64_t anchors = CountAnchors(in[2]);
    CheckFits("cls_prob", in[0], {kAny, kAny, anchors}, "batch, classes, anchors");
    CheckFits("loc_pred", in[1], {in[0][0], 4 * anchors}, "batch, anchors * 4");
    PLAIT_CHECK(background_id < in[0][1], "background_id=", background_id,
                " must be one of cls_prob's ", in[0][1], " classes");
    return {in[0][0], anchors, 6};
  }
};

template <typename T>
void DetectIn(const DetectionParams& p, const KernelCall& k, int64_t image) {
  const int64_t classes = k.in[0].shape[1], count = k.in[0].shape[2];
  std::vector<T> best(count, -std::numeric_limits<T>::infinity());
  std::vector<int64_t> ids(count, -1);
  for (int64_t id = 0; id < classes - 1; ++id) {
    const int64_t channel = id < p.background_id ? id : id + 1;
    const T* scores = k.in[0].data<T>() + (image * classes + channel) * count;
    for (int64_t i = 0; i < count; ++i) {
      if (scores[i] > best[i]) best[i] = scores[i], ids[i] = id;
    }
  }

  const T least = p.threshold.As<T>(), threshold = p.nms_threshold.As<T>();
  Candidates<T> found;
  for (int64_t i = 0; i < count; ++i) {
    if (ids[i] >= 0 && best[i] >= least) found.emplace_back(best[i], i);
  }
  const bool suppresses = threshold > 0 && threshold <= 1;
  if (suppresses) Rank(found, p.nms_topk);

  const T most_overlap = std::nextafter(threshold, T(0));
  const auto variances = BoxCode<T>::Read(p.variances);
  const T *codes = k.in[1].data<T>() + image * count * 4, *anchors = k.in[2].data<T>();
  T* row = k.out[0].data<T>() + image * count * 6;
  std::map<int64_t, Survivors<T>> by_class;
  for (const auto& [score, i] : found) {
    Box<T> box = Box<T>::Read(anchors + 4 * i).Decode(BoxCode<T>::Read(codes + 4 * i) * variances);
    if (p.clip) box = box.Clipped(1, 1);
    const bool stays =
        !suppresses || by_class[p.force_suppress ? 0 : ids[i]].Admit(box, most_overlap);
    row[0] = stays ? T(ids[i]) : -1;
    row[1] = score;
    box.Write(row + 2);
    row += 6;
  }
}

template <typename T>
void Detect(const DetectionParams& p, const KernelCall& k) {
  Fill(k, k.out[0], -1);
  ParallelFor(k.in[0].shape[0], [&](int64_t image) { DetectIn<T>(p, k, image); });
}

PLAIT_OP(_contrib_MultiBoxDetection, DetectionParams)
    .Doc(
        "Turns SSD's predictions into rows of (class, score, corners), the best first, and then "
        "rows of -1. A suppressed box keeps its row, with class -1.")
    .Input("cls_prob", "Scores, of shape (batch, classes, anchors).")
    .Input("loc_pred", "Codes such as MultiBoxTarget gives, of shape (batch, anchors * 4).")
    .Input("anchor", kAnchorsDoc)
    .Check(CheckVariances<DetectionParams>)
    .DTypes(kFloats)
    .InferShape(InferResult<DetectionParams>)
    .ZeroGradient()
    .OnHost(PLAIT_BY_TYPE(kReals, in[0], Detect));

struct ProposalParams : dmlc::Parameter<ProposalParams> {
  int rpn_pre_nms_top_n;
  int rpn_post_nms_top_n;
  Scalar threshold;
  int rpn_min_size;
  Reals scales;
  Reals ratios;
  int feature_stride;
  bool output_score;
  bool iou_loss;
  PLAIT_PARAMS(ProposalParams) {
    DMLC_DECLARE_FIELD(rpn_pre_nms_top_n)
        .set_default(6000)
        .describe("If positive, how many of the best boxes compete.");
    DMLC_DECLARE_FIELD(rpn_post_nms_top_n)
        .set_default(300)
        .set_lower_bound(0)
        .describe("The rows for each image. If fewer boxes survive, they repeat.");
    DMLC_DECLARE_FIELD(threshold).set_default(0.7).describe(
        "A box goes if its intersection over union with a better one exceeds this.");
    DMLC_DECLARE_FIELD(rpn_min_size)
        .set_default(16)
        .describe("A box with a shorter side, before the image was scaled, grows and scores -1.");
    DMLC_DECLARE_FIELD(scales).set_default({4, 8, 16, 32}).describe("Anchors' sides, in strides.");
    DMLC_DECLARE_FIELD(ratios).set_default({0.5, 1, 2}).describe("Anchors' heights over widths.");
    DMLC_DECLARE_FIELD(feature_stride)
        .set_default(16)
        .set_lower_bound(1)
        .describe("The image's pixels for each of the feature map's.");
    DMLC_DECLARE_FIELD(output_score).set_default(false).describe("Gives the scores too.");
    DMLC_DECLARE_FIELD(iou_loss).set_default(false).describe(
        "Takes bbox_pred as moves of the corners, in pixels.");
  }

  /// The anchors at each position: every scale of the first ratio, then of the next.
  int64_t kinds() const { return static_cast<int64_t>(ratios.size() * scales.size()); }
};

void InferProposals(const ProposalParams& p, Shapes& s) {
  if (!s.in(0).known()) return;
  const Shape& scores = s.in(0);
  CheckFits("cls_prob", scores, {kAny, 2 * p.kinds(), kAny, kAny},
            "batch, 2 * ratios * scales, height, width");
  s.SetIn(1, {scores[0], 4 * p.kinds(), scores[2], scores[3]});
  s.SetIn(2, {scores[0], 3});
  CountBytes({scores[0], p.rpn_post_nms_top_n}, DType::kFloat64);
  s.SetOut(0, {scores[0] * p.rpn_post_nms_top_n, 5});
  s.SetOut(1, {scores[0] * p.rpn_post_nms_top_n, 1});
}

/// A proposal's corners are its first and last pixels. This is the area that those cover.
template <typename T>
Box<T> Covered(const Box<T>& pixels) {
  return {pixels.left, pixels.top, pixels.right + 1, pixels.bottom + 1};
}

/// Every anchor's box and score, by position and then by kind.
template <typename T>
struct Predictions {
  Predictions(const ProposalParams& p, const KernelCall& k, int64_t image) {
    const int64_t kinds = p.kinds(), columns = k.in[0].shape[3], area = k.in[0].shape[2] * columns;
    const T* chances = k.in[0].data<T>() + (2 * image + 1) * kinds * area;
    const T* moves = k.in[1].data<T>() + 4 * image * kinds * area;
    const T* info = k.in[2].data<T>() + 3 * image;
    const T stride = T(p.feature_stride), least = T(p.rpn_min_size) * info[2];
    const std::vector<Box<T>> anchors = FirstAnchors(p);

    boxes.reserve(area * kinds);
    scores.reserve(area * kinds);
    for (int64_t place = 0; place < area; ++place) {
      const int64_t row = place / columns, column = place % columns;
      const T y = T(row) * stride, x = T(column) * stride;
      const bool is_padding = y + stride > info[0] || x + stride > info[1];
      for (int64_t kind = 0; kind < kinds; ++kind) {
        const T* move = moves + 4 * kind * area + place;
        const T code[] = {move[0], move[area], move[2 * area], move[3 * area]};
        const Box<T> anchor = Moved(anchors[kind], {x, y, x, y});
        Box<T> box =
            p.iou_loss ? Moved(anchor, Box<T>::Read(code)) : anchor.Decode(BoxCode<T>::Read(code));
        box = Moved(box, {0, 0, -1, -1}).Clipped(info[1] - 1, info[0] - 1);
        const bool is_small = Covered(box).width() < least || Covered(box).height() < least;
        if (is_small) box = Moved(box, {-least / 2, -least / 2, least / 2, least / 2});
        scores.emplace_back(is_small || is_padding ? -1 : chances[kind * area + place],
                            boxes.size());
        boxes.push_back(box);
      }
    }
  }

  /// The anchors of the first position. Their sides are rounded before they are scaled.
  static std::vector<Box<T>> FirstAnchors(const ProposalParams& p) {
    const double stride = p.feature_stride;
    std::vector<Box<T>> anchors;
    for (const double ratio : p.ratios) {
      const double width = std::round(std::sqrt(std::floor(stride * stride / ratio)));
      const double height = std::round(width * ratio);
      for (const double scale : p.scales) {
        anchors.push_back(
            Box<T>::Around(T(stride / 2), T(stride / 2), T(width * scale), T(height * scale)));
      }
    }
    return anchors;
  }

  static Box<T> Moved(const Box<T>& box, const Box<T>& by) {
    return {box.left + by.left, box.top + by.top, box.right + by.right, box.bottom + by.bottom};
  }

  std::vector<Box<T>> boxes;
  Candidates<T> scores;
};

template <typename T>
void ProposeIn(const ProposalParams& p, const KernelCall& k, int64_t image) {
  auto [boxes, candidates] = Predictions<T>(p, k, image);
  Rank(candidates, p.rpn_pre_nms_top_n);
  const auto wanted = static_cast<size_t>(p.rpn_post_nms_top_n);
  const T threshold = p.threshold.As<T>();
  Survivors<T> survivors;
  Candidates<T> kept;
  for (const Candidate<T>& candidate : candidates) {
    if (survivors.Admit(Covered(boxes[candidate.index]), threshold)) kept.push_back(candidate);
    if (kept.size() == wanted) break;
  }

  T* rois = k.out[0].data<T>() + image * wanted * 5;
  T* scores = k.out[1].data<T>() + image * wanted;
  for (size_t i = 0; i < wanted; ++i) {
    rois[5 * i] = T(image);
    (kept.empty() ? Box<T>{} : boxes[kept[i % kept.size()].index]).Write(rois + 5 * i + 1);
    scores[i] = kept.empty() ? -1 : kept[i % kept.size()].score;
  }
}

template <typename T>
void Propose(const ProposalParams& p, const KernelCall& k) {
  ParallelFor(k.in[0].shape[0], [&](int64_t image) { ProposeIn<T>(p, k, image); });
}

// Each name is an operator of its own, so that a saved graph keeps the one that it was built with.
OpBuilder<ProposalParams> DeclareProposal(const char* name) {
  return OpBuilder<ProposalParams>(name)
      .Doc("Moves each anchor as predicted, and gives the best boxes that survive suppression.")
      .Input("cls_prob",
             "Of shape (batch, 2 * anchors, height, width): the background's scores for all the "
             "anchors, and then the objects'.")
      .Input("bbox_pred", "Each anchor's code, of shape (batch, anchors * 4, height, width).")
      .Input("im_info", "Of shape (batch, 3): an image's height and width, and how it was scaled.")
      .Output("output", "Rows of an index into the batch and corners, as ROIPooling takes them.")
      .Output("score", "One for each row, in a column.")
      .VisibleOutputs([](const ProposalParams& p) { return p.output_score ? 2 : 1; })
      .DTypes(kFloats)
      .InferShape(InferProposals)
      .ZeroGradient()
      .OnHost(PLAIT_BY_TYPE(kReals, in[0], Propose));
}

[[maybe_unused]] const auto kProposal = DeclareProposal("_contrib_Proposal");
[[maybe_unused]] const auto kMultiProposal = DeclareProposal("_contrib_MultiProposal");

}  // namespace
}  // namespace plait::op::vision
