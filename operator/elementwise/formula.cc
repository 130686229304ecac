#include "operator/elementwise/formula.h"

#include <map>

#include "base/parallel.h"
#include "operator/broadcast.h"
#include "operator/cpu/elements.h"
#include "operator/cpu/past_cache.h"
#include "operator/cpu/simd.h"
#include "operator/elementwise/fused_blocks.h"
#include "operator/primitives.h"

namespace plait::op {

namespace {

size_t RowOf(int64_t simd_target) {
  return simd_target == HWY_AVX3 ? 2 : simd_target == HWY_AVX2 ? 1 : 0;
}

std::map<std::string, Formula, std::less<>>& Formulas() {
  static auto* formulas = new std::map<std::string, Formula, std::less<>>();
  return *formulas;
}

// As a program of one instruction, which widens them a block at a time, in the cache.
void MapHalves(const Formula& formula, const KernelCall& k,
               std::initializer_list<MapOperand> operands, const Tensor& y, const Bounds& bounds) {
  FusedFields fields{};
  fields.outputs = {0};
  Instruction& instruction =
      fields.program.instructions.emplace_back(Instruction{&formula, {}, bounds});
  SmallVector<Tensor, 2> inputs;
  for (const auto [array, number] : operands) {
    instruction.operands.push_back(array != nullptr
                                       ? Operand::Input(static_cast<int>(inputs.size()))
                                       : Operand::Number(*number));
    if (array != nullptr) inputs.push_back(*array);
  }
  const Req req = Req::kWrite;
  KernelCall call = k;
  call.in = inputs;
  call.out = {&y, 1};
  call.req = {&req, 1};
  RunInBlocks(fields, call);
}

}  // namespace

Formula& Formula::Named(std::string_view name) {
  Formula& formula = Formulas()[std::string(name)];
  if (formula.name.empty()) formula.name = name;
  return formula;
}

const Formula* Formula::Find(std::string_view name) {
  const auto found = Formulas().find(name);
  return found != Formulas().end() ? &found->second : nullptr;
}

void Formula::AddLoop(int64_t simd_target, DType dtype, MapLoop loop) {
  loops_[RowOf(simd_target)].at(static_cast<size_t>(dtype)) = loop;
}

MapLoop Formula::LoopFor(DType dtype) const {
  const auto code = static_cast<size_t>(dtype);
  const MapLoop on_vectors = loops_[RowOf(InstructionSetInUse().target)].at(code);
  return on_vectors != nullptr ? on_vectors : loops_[0].at(code);
}

void Formula::Map(const KernelCall& k, const Tensor& x, const Tensor& y,
                  const Bounds& bounds) const {
  if (k.stream != nullptr) return Loaded(gpu_map)(k, x, x, y, bounds);
  if (Contains(kHalves, y.dtype)) return MapHalves(*this, k, {x}, y, bounds);
  const MapLoop loop = LoopFor(y.dtype);
  const int64_t width = SizeOf(y.dtype);
  const bool past_cache = GoesPastCache(y, {x});
  ParallelFor(y.size(), kGrain, [&](int64_t first, int64_t last) {
    loop(x.bytes() + first * width, nullptr, y.bytes() + first * width, last - first, {}, bounds,
         past_cache);
    if (past_cache) FinishStoresPastCache();
  });
}

void Formula::Map(const KernelCall& k, MapOperand a, MapOperand b, const Tensor& y,
                  const Bounds& bounds) const {
  if (k.stream != nullptr) return Loaded(gpu_map)(k, a, b, y, bounds);
  if (Contains(kHalves, y.dtype)) return MapHalves(*this, k, {a, b}, y, bounds);
  if (a.array != nullptr && b.array != nullptr) return MapOnCpu(*a.array, *b.array, y, bounds);
  alignas(double) std::byte value[sizeof(double)];
  const Tensor number{value, {}, y.dtype};
  Fill(number, a.array != nullptr ? *b.number : *a.number);
  a.array != nullptr ? MapOnCpu(*a.array, number, y, bounds)
                     : MapOnCpu(number, *b.array, y, bounds);
}

void Formula::MapOnCpu(const Tensor& a, const Tensor& b, const Tensor& y,
                       const Bounds& bounds) const {
  const MapLoop loop = LoopFor(y.dtype);
  const int64_t width = SizeOf(y.dtype);
  const int64_t size = y.size();
  if (size <= kGrain && a.size() == size && b.size() == size)
    return loop(a.address, b.address, y.address, size, Repeated::kNeither, bounds, false);
  const BroadcastWalk walk(a.shape, b.shape, y.shape);
  const Repeated repeated = walk.a_strides[0] == 0   ? Repeated::kLeft
                            : walk.b_strides[0] == 0 ? Repeated::kRight
                                                     : Repeated::kNeither;
  // Runs must not end in the middle of a cache line.
  const bool past_cache =
      GoesPastCache(y, {a, b}) && (walk.extents.size() == 1 || walk.extents[0] * width % 64 == 0);
  ParallelFor(size, kGrain, [&](int64_t first, int64_t last) {
    while (first < last) {
      int64_t a_at = 0;
      int64_t b_at = 0;
      for (int64_t rest = first, axis = 0; rest != 0; rest /= walk.extents[axis++]) {
        a_at += rest % walk.extents[axis] * walk.a_strides[axis];
        b_at += rest % walk.extents[axis] * walk.b_strides[axis];
      }
      const int64_t count = std::min(last - first, walk.extents[0] - first % walk.extents[0]);
      loop(a.bytes() + a_at * width, b.bytes() + b_at * width, y.bytes() + first * width, count,
           repeated, bounds, past_cache);
      first += count;
    }
    if (past_cache) FinishStoresPastCache();
  });
}

}  // namespace plait::op
