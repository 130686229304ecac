// Operators that turn indices into other forms.

#include <algorithm>

#include "operator/for_each.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

struct OneHotParams : dmlc::Parameter<OneHotParams> {
  int64_t depth;
  Scalar on_value;
  Scalar off_value;
  DType dtype;
  PLAIT_PARAMS(OneHotParams) {
    DMLC_DECLARE_FIELD(depth).set_lower_bound(0).describe("The length of each row.");
    DMLC_DECLARE_FIELD(on_value).set_default(1).describe("The value at the index.");
    DMLC_DECLARE_FIELD(off_value).set_default(0).describe("The value everywhere else.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The result's dtype.");
  }
};

template <typename T>
void OneHot(const OneHotParams& p, const KernelCall& k) {
  const Tensor indices = Converted(k, k.in[0], DType::kInt64);
  Fill(k, k.out[0], p.off_value);

  const int64_t* index = indices.data<int64_t>();
  T* y = k.out[0].data<T>();
  const int64_t depth = p.depth;
  const T on = p.on_value.As<T>();
  ForEach(
      k, indices.size(), PLAIT_BODY(int64_t row) {
        if (index[row] >= 0 && index[row] < depth) y[row * depth + index[row]] = on;
      });
}

PLAIT_OP(one_hot, OneHotParams)
    .Doc("Turns each index into a row that marks it. An index out of range marks nothing.")
    .Input("indices", "An array of any shape and dtype. Fractions are dropped.")
    .OutputShape([](const OneHotParams& p, Shape shape) {
      shape.push_back(p.depth);
      return shape;
    })
    .InferType([](const OneHotParams& p, Types& t) { t.SetOut(0, p.dtype); })
    .ZeroGradient()
    .Dual(PLAIT_BY_TYPE(kAllTypes, out[0], OneHot), kTakesHalves);

struct RavelParams : dmlc::Parameter<RavelParams> {
  Ints shape;
  PLAIT_PARAMS(RavelParams) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe(
        "The shape of the array that is indexed. Its first extent is not used, and may be -1.");
  }

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
};

void CheckRavel(const RavelParams& p) {
  const auto is_positive = [](int64_t extent) { return extent > 0; };
  PLAIT_CHECK(!p.shape.empty() && std::all_of(p.shape.begin() + 1, p.shape.end(), is_positive),
              "the shape needs an axis, and positive extents after the first, got ", p.shape);
}

void RavelShape(const RavelParams& p, Shapes& s) {
  s.SetOut(0, WithoutAxis(s.in(0), 0));
  s.SetIn(0, WithAxis(s.out(0), 0, p.rank()));
}

void RavelKernel(const RavelParams& p, const KernelCall& k) {
  const Tensor coordinates = k.Scratch(k.in[0].shape, DType::kInt64);
  Store(k, k.in[0], coordinates);
  const int64_t count = k.out[0].size();
  uint64_t* flat = coordinates.data<uint64_t>();  // Unsigned, so that an overflow wraps.
  for (int64_t axis = 1; axis < p.rank(); ++axis) {
    const uint64_t* next = flat + axis * count;
    const uint64_t extent = p.shape[axis];
    ForEach(
        k, count, PLAIT_BODY(int64_t i) { flat[i] = flat[i] * extent + next[i]; });
  }
  Store(k, {flat, k.out[0].shape, DType::kInt64}, k.out[0]);
}

PLAIT_OP(_ravel_multi_index, RavelParams)
    .Alias("ravel_multi_index")
    .Doc("Turns coordinates into positions in the flattened array. It checks no range.")
    .Input("data", "Coordinates, with the array's axes along the first axis.")
    .Check(CheckRavel)
    .InferShape(RavelShape)
    .ZeroGradient()
    .Dual(RavelKernel, kTakesHalves);

void UnravelKernel(const RavelParams& p, const KernelCall& k) {
  const Tensor coordinates = k.Scratch(k.out[0].shape, DType::kInt64);
  const int64_t count = k.in[0].size();
  int64_t* rest = coordinates.data<int64_t>();
  Store(k, k.in[0], {rest, k.in[0].shape, DType::kInt64});
  for (int64_t axis = p.rank() - 1; axis > 0; --axis) {
    int64_t* last = rest + axis * count;
    const int64_t extent = p.shape[axis];
    ForEach(
        k, count, PLAIT_BODY(int64_t i) {
          const int64_t position = rest[i];
          last[i] = position % extent;
          rest[i] = position / extent;
        });
  }
  Store(k, coordinates, k.out[0]);
}

PLAIT_OP(_unravel_index, RavelParams)
    .Alias("unravel_index")
    .Doc("Turns positions in a flattened array into coordinates, along a new first axis.")
    .Input("data", "Positions. Their range is not checked.")
    .Check(CheckRavel)
    .InferShape([](const RavelParams& p, Shapes& s) {
      s.SetOut(0, WithAxis(s.in(0), 0, p.rank()));
    })
    .ZeroGradient()
    .Dual(UnravelKernel, kTakesHalves);

struct IndexArrayParams : dmlc::Parameter<IndexArrayParams> {
  std::optional<Ints> axes;
  PLAIT_PARAMS(IndexArrayParams) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe("The axes to give; all by default.");
  }

  Ints Chosen(int rank) const {
    Ints chosen;
    for (int i = 0; i < (axes ? static_cast<int>(axes->size()) : rank); ++i) {
      chosen.push_back(axes ? NormalizeAxis((*axes)[i], rank) : i);
    }
    return chosen;
  }
};

void IndexArrayKernel(const IndexArrayParams& p, const KernelCall& k) {
  const Shape& shape = k.in[0].shape;
  const Tensor ramp = k.Scratch({*std::max_element(shape.begin(), shape.end())}, DType::kInt64);
  int64_t* counts = ramp.data<int64_t>();
  ForEach(
      k, ramp.size(), PLAIT_BODY(int64_t i) { counts[i] = i; });

  int64_t column = 0;
  for (const int64_t axis : p.Chosen(shape.rank())) {
    const Strided to = Strided(k.out[0]).Slice(shape.rank(), column++, 1);
    Strided from = ramp;
    from.shape = to.shape;
    from.strides = Ints(to.shape.rank(), 0);
    from.strides[axis] = 1;
    Copy(k, from, to);
  }
}

PLAIT_OP(_contrib_index_array, IndexArrayParams)
    .Doc("The coordinates of each element, as int64 along a new last axis.")
    .Input("data", "Its values are not read.", Port::kShapeOnly)
    .OutputShape([](const IndexArrayParams& p, Shape shape) {
      shape.push_back(static_cast<int64_t>(p.Chosen(shape.rank()).size()));
      return shape;
    })
    .InferType([](const IndexArrayParams&, Types& t) { t.SetOut(0, DType::kInt64); })
    .ZeroGradient()
    .Dual(IndexArrayKernel, kTakesHalves);

}  // namespace
}  // namespace plait::op
