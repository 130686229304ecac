// The GPU kernel of `_fused`: its program, written out as CUDA C++.
//
// The source depends on nothing that may change between an executor's passes, so the first pass
// compiles it, ahead of any capture. The size is left out, so that one kernel serves every batch.

#include <algorithm>
#include <cstring>
#include <iterator>
#include <sstream>

#include "operator/broadcast.h"
#include "operator/cuda/compiled_kernel.h"
#include "operator/elementwise/cuda/fused_arguments.h"
#include "operator/elementwise/program.h"
#include "operator/gpu_kernel.h"

namespace plait::op {
namespace {

static_assert(std::size(FusedArguments{}.in) == Program::kMostInputs &&
              std::size(FusedArguments{}.out) == Program::kMostInstructions);

constexpr std::string_view kPrelude =
#include "fused_prelude.inc"
    ;

// The widest access is of 16 bytes, and each lane is a copy of the program's code.
int64_t LanesOf(DType dtype) { return std::min<int64_t>(16 / SizeOf(dtype), 8); }

/// The type that elements are stored as, and the one that they are computed in.
std::string TypesOf(DType dtype) {
  if (dtype == DType::kFloat16) return "Float16, float";
  if (dtype == DType::kBFloat16) return "BFloat16, float";
  if (dtype == DType::kFloat32) return "float, float";
  if (dtype == DType::kFloat64) return "double, double";
  if (dtype == DType::kBool) return "bool, bool";
  return StrCat(dtype, "_t, ", dtype, "_t");
}

BroadcastWalk WalkOf(const Tensor& x, const KernelCall& k) {
  return {x.shape, k.out[0].shape, k.out[0].shape};
}

// With the extents as constants, the compiler turns each division into a multiplication.
std::string LoadOf(int input, const BroadcastWalk& walk) {
  std::ostringstream text = PlainStream();
  text << (walk.a_strides[0] == 0 ? "L::LoadOne" : "L::Load") << "(a.in[" << input << "], 0";
  int64_t inner = 1;
  for (size_t axis = 0; axis < walk.extents.size(); inner *= walk.extents[axis++]) {
    if (walk.a_strides[axis] == 0) continue;
    text << " + at / " << inner;
    if (axis + 1 < walk.extents.size()) text << " % " << walk.extents[axis];
    text << " * " << walk.a_strides[axis];
  }
  return text.str() + ")";
}

template <typename T>
std::string NumberOf(T number) {
  uint64_t bits = 0;
  std::memcpy(&bits, &number, sizeof(number));
  return StrCat("L::Number(", std::to_string(bits), "ULL)");
}

template <typename Wide>
std::string ExpressionOf(const Instruction& instruction) {
  std::vector<std::string> arguments;
  for (const auto& [kind, index, number] : instruction.operands) {
    arguments.push_back(kind == Operand::kNumber
                            ? NumberOf(number.template As<Wide>())
                            : StrCat(kind == Operand::kInput ? "x" : "t", index));
  }
  if (instruction.formula->is_bounded) {
    for (const Wide bound : instruction.bounds.As<Wide>()) arguments.push_back(NumberOf(bound));
  }
  return StrCat("L::template Map<", instruction.formula->name, ">(", StrJoin(arguments), ")");
}

// Every load comes before every store, so an output may be an input's memory.
std::string SourceOf(const FusedFields& p, const KernelCall& k) {
  const DType dtype = k.out[0].dtype;
  std::ostringstream text = PlainStream();
  text << "struct Body {\ntemplate <typename L>\nstatic void Run(const FusedArguments& a, uint64_t "
          "at) {\n";
  for (int i = 0; i < static_cast<int>(k.in.size()); ++i) {
    text << "const auto x" << i << " = " << LoadOf(i, WalkOf(k.in[i], k)) << ";\n";
  }
  for (size_t i = 0; i < p.program.instructions.size(); ++i) {
    text << "const auto t" << i << " = " << Dispatch<kAllTypes>(dtype, [&](auto tag) {
      return ExpressionOf<Widened<PLAIT_TYPE(tag)>>(p.program.instructions[i]);
    }) << ";\n";
  }
  for (size_t i = 0; i < k.out.size(); ++i) {
    if (k.req[i] == Req::kNull) continue;
    text << (k.req[i] == Req::kAdd ? "L::Add" : "L::Write") << "(a.out[" << i << "], at, t"
         << p.outputs[i] << ");\n";
  }
  text << "}\n};\nextern \"C\" __global__ void Kernel(const FusedArguments a) {\nRunTurns<Body, "
       << TypesOf(dtype) << ", " << LanesOf(dtype) << ">(a);\n}\n";
  return text.str();
}

/// Whether, in each array, every pack of positions is one aligned pack or one element repeated.
bool FitsPacks(const KernelCall& k, int64_t lanes) {
  const auto is_aligned = [&](const Tensor& x) {
    return reinterpret_cast<uintptr_t>(x.address) % (lanes * SizeOf(x.dtype)) == 0;
  };
  const auto fits = [&](const Tensor& x) {
    const BroadcastWalk walk = WalkOf(x, k);
    return (walk.extents.size() == 1 || walk.extents[0] % lanes == 0) &&
           (walk.a_strides[0] == 0 || is_aligned(x));
  };
  return std::all_of(k.in.begin(), k.in.end(), fits) &&
         std::all_of(k.out.begin(), k.out.end(), is_aligned);
}

void FusedGpu(const FusedFields& p, const KernelCall& k) {
  const int64_t lanes = LanesOf(k.out[0].dtype);
  const int64_t packs = FitsPacks(k, lanes) ? k.out[0].size() / lanes : 0;
  const int64_t turns = k.out[0].size() - packs * (lanes - 1);
  FusedArguments arguments{static_cast<uint64_t>(turns), static_cast<uint64_t>(packs), {}, {}};
  for (size_t i = 0; i < k.in.size(); ++i) arguments.in[i] = k.in[i].address;
  for (size_t i = 0; i < k.out.size(); ++i) arguments.out[i] = k.out[i].address;
  cuda::LaunchSource(*k.stream, kPrelude, SourceOf(p, k), turns, &arguments);
}
PLAIT_GPU_KERNEL(_fused, FusedFields, FusedGpu, kSkipsNull | kAccumulates | kTakesHalves);

}  // namespace
}  // namespace plait::op
