// Operators that pass values on, as they are or added up.

#include "operator/elementwise/formula.h"
#include "operator/part.h"
#include "operator/primitives.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

PLAIT_OP(_copy, NoParams)
    .Alias("identity")
    .Doc("A copy of the input.")
    .Elementwise()
    .Input("data", "An array of any shape.")
    .View()
    .Gradient([](const NoParams&, Backward& b) -> Exprs { return {b.dy()}; });

PLAIT_OP(BlockGrad, NoParams)
    .Alias("stop_gradient")
    .Doc("A copy of the input, through which no gradient flows.")
    .Elementwise()
    .Input("data", "An array of any shape.")
    .View()
    .ZeroGradient();

struct StorageParams : dmlc::Parameter<StorageParams> {
  int stype;
  PLAIT_PARAMS(StorageParams) {
    DMLC_DECLARE_FIELD(stype)
        .add_enum("default", 0)
        .add_enum("row_sparse", 1)
        .add_enum("csr", 2)
        .describe("The result's storage type. Within a graph, every value is dense.");
  }
};

PLAIT_OP(cast_storage, StorageParams)
    .Doc("A copy of the input in another storage type.")
    .Input("data", "An array of any shape, or a matrix for csr.")
    .View()
    .Gradient([](const StorageParams&, Backward& b) -> Exprs { return {b.dy()}; });

struct AddNParams : dmlc::Parameter<AddNParams> {
  int num_args;
  PLAIT_PARAMS(AddNParams) {
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of inputs.");
  }
};

const Formula& kAddition = Formula::Named("Addition");

// One block at a time, so that the running sum stays in cache.
void AddNCpu(const AddNParams& p, const KernelCall& k) {
  if (p.num_args == 1) return Store(k, k.in[0], k.out[0]);
  ParallelFor(k.out[0].size(), kGrain, [&](int64_t first, int64_t last) {
    const auto block = [&](const Tensor& x) { return PartOf(x, first, {last - first}); };
    const Tensor sum = block(k.out[0]);
    for (int i = 1; i < p.num_args; ++i) {
      kAddition.MapOnCpu(i == 1 ? block(k.in[0]) : sum, block(k.in[i]), sum);
    }
  });
}

PLAIT_OP(add_n, AddNParams)
    .Alias("ElementWiseSum")
    .Doc("The sum of any number of arrays.")
    .Elementwise()
    .InputList("args", "Arrays of one shape.")
    .DTypes(kNumbers)
    .InPlace(0)
    .InPlace(1)
    .Gradient([](const AddNParams& p, Backward& b) { return Exprs(p.num_args, b.dy()); })
    .Cpu(AddNCpu);

}  // namespace
}  // namespace plait::op
