// A program runs on one block of elements at a time, through each formula's own vector loop. What
// passes between instructions stays in a few buffers in the first-level cache.

#include "operator/elementwise/fused_blocks.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <type_traits>
#include <vector>

#include "operator/broadcast.h"
#include "operator/cpu/conversions.h"
#include "operator/cpu/elements.h"
#include "operator/cpu/past_cache.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/part.h"
#include "operator/wide_type.h"

namespace plait::op {
namespace {

constexpr int64_t kBlockBytes = 4096;

/// Elements `first` to `first + count - 1` of `x` as the walk broadcasts it.
template <typename T>
void Gather(const T* x, const BroadcastWalk& walk, int64_t first, int64_t count, Widened<T>* to) {
  const Ints& extents = walk.extents;
  const Ints& strides = walk.a_strides;
  Ints place;
  for (size_t axis = 0; axis < extents.size(); first /= extents[axis++]) {
    place.push_back(first % extents[axis]);
    x += place[axis] * strides[axis];
  }
  while (true) {
    const int64_t run = std::min(count, extents[0] - place[0]);
    if (strides[0] == 0) {
      std::fill_n(to, run, static_cast<Widened<T>>(*x));
    } else if constexpr (std::is_same_v<T, Float16>) {
      ConvertRun(x, to, run);
    } else if constexpr (kIsHalf<T>) {
      for (int64_t i = 0; i < run; ++i) to[i] = static_cast<float>(x[i]);
    } else {
      std::copy_n(x, run, to);
    }
    to += run;
    count -= run;
    if (count == 0) return;
    size_t axis = 0;
    do {
      x -= std::exchange(place[axis], 0) * strides[axis];
      ++axis;
    } while (place[axis] + 1 == extents[axis]);
    ++place[axis];
    x += strides[axis];
  }
}

/// Where one call of the kernel keeps each value.
class Schedule {
 public:
  Schedule(const FusedFields& fields, const KernelCall& k)
      : k_(k), dtype_(WideType(k.out[0].dtype)), width_(SizeOf(dtype_)) {
    const std::vector<Instruction>& instructions = fields.program.instructions;
    for (size_t i = 0; i < fields.outputs.size(); ++i) {
      if (k.req[i] != Req::kNull) results_[fields.outputs[i]].output = static_cast<int>(i);
    }
    for (int i = static_cast<int>(instructions.size()); i-- > 0;) NoteReads(instructions[i], i);
    steps_.reserve(instructions.size());  // Places point at the steps' numbers.
    for (int i = 0; i < static_cast<int>(instructions.size()); ++i) {
      if (IsNeeded(i)) Add(instructions[i], i);
    }
  }

  void Run(int64_t first, int64_t last) const {
    const ThreadScratch<std::byte> buffers(num_buffers_ * kBlockBytes);
    const int64_t block = kBlockBytes / width_ / period_ * period_;
    for (int64_t at = first; at < last; at += block) {
      RunBlock(buffers.data(), at, std::min(block, last - at), /*is_first=*/at == first);
    }
    if (past_cache_) FinishStoresPastCache();
  }

 private:
  /// A block of elements in an array, in a buffer, or as one number that stands for all.
  struct Place {
    std::byte* array = nullptr;
    int64_t stride = 0;
    int buffer = -1;
    /// The buffer holds the same elements for every block, so it is loaded once and never reused.
    bool is_lasting = false;
  };

  struct Value {
    std::optional<Place> place;
    /// The last instruction that reads it.
    int last_read = -1;
    int output = -1;
  };

  /// An array that must be broadcast or widened into a buffer.
  struct Load {
    Tensor from;
    BroadcastWalk walk;
    Place to;
  };

  struct Step {
    MapLoop loop;
    const Bounds* bounds;
    Repeated repeated = Repeated::kNeither;
    std::array<Place, 2> operands{};
    Place result{};
    bool past_cache = false;
    alignas(double) std::byte numbers[2][sizeof(double)]{};
  };

  /// A result that goes from its buffer to its output once the block is done.
  struct Copy {
    Place from;
    int output;
  };

  Value& ValueOf(const Operand& operand) {
    return operand.kind == Operand::kInput ? inputs_[operand.index] : results_[operand.index];
  }

  bool IsNeeded(int index) const {
    return results_[index].output >= 0 || results_[index].last_read >= 0;
  }

  bool IsSingle(const Operand& operand) const {
    return operand.kind == Operand::kNumber ||
           (operand.kind == Operand::kInput && k_.in[operand.index].size() == 1);
  }

  void NoteReads(const Instruction& instruction, int index) {
    if (!IsNeeded(index)) return;
    for (const Operand& operand : instruction.operands) {
      if (operand.kind == Operand::kNumber) continue;
      ValueOf(operand).last_read = std::max(ValueOf(operand).last_read, index);
    }
  }

  void Add(const Instruction& instruction, int index) {
    Step& step =
        steps_.emplace_back(Step{instruction.formula->LoopFor(dtype_), &instruction.bounds});
    const auto& operands = instruction.operands;
    if (operands.size() == 2 && IsSingle(operands[0])) step.repeated = Repeated::kLeft;
    if (operands.size() == 2 && IsSingle(operands[1])) step.repeated = Repeated::kRight;

    for (size_t i = 0; i < operands.size(); ++i) {
      if (!IsSingle(operands[i])) {
        step.operands[i] = PlaceOf(operands[i]);
        continue;
      }
      const Tensor number{step.numbers[i], {}, dtype_};
      operands[i].kind == Operand::kNumber ? Fill(number, operands[i].number)
                                           : Store(k_.in[operands[i].index], number);
      const bool is_repeated = step.repeated == (i == 0 ? Repeated::kLeft : Repeated::kRight);
      step.operands[i] = is_repeated ? Place{number.bytes()} : Loaded(number);
    }
    for (const Operand& operand : operands) Release(operand, index);
    step.result = results_[index].place.emplace(PlaceForResult(index));
    step.past_cache = step.result.buffer < 0 && results_[index].last_read < 0 &&
                      GoesPastCache(k_.out[results_[index].output], k_.in);
    past_cache_ |= step.past_cache;
  }

  Place PlaceOf(const Operand& operand) {
    std::optional<Place>& place = ValueOf(operand).place;
    if (place) return *place;
    const Tensor& x = k_.in[operand.index];
    const bool is_ready = x.size() == k_.out[0].size() && x.dtype == dtype_;
    return place.emplace(is_ready ? Place{x.bytes(), width_} : Loaded(x));
  }

  // Loads come before all the steps, so each needs a buffer that none has used.
  Place Loaded(const Tensor& x) {
    const Shape& shape = k_.out[0].shape;
    const BroadcastWalk walk(x.shape, shape, shape);
    // Where the outermost axis only repeats the others, so do blocks of whole periods.
    const int64_t period = std::lcm(period_, shape.size() / walk.extents.back());
    const bool is_lasting = walk.a_strides.back() == 0 && period <= kBlockBytes / width_;
    if (is_lasting) period_ = period;
    loads_.push_back({x, walk, {nullptr, 0, num_buffers_++, is_lasting}});
    return loads_.back().to;
  }

  void Release(const Operand& operand, int index) {
    if (operand.kind == Operand::kNumber) return;
    Value& value = ValueOf(operand);
    if (value.last_read != index || value.output >= 0) return;
    const Place place = std::exchange(value.place, std::nullopt).value_or(Place());
    if (place.buffer >= 0 && !place.is_lasting) free_buffers_.push_back(place.buffer);
  }

  Place PlaceForResult(int index) {
    const int output = results_[index].output;
    if (output >= 0 && MayWriteNow(output, index)) return {k_.out[output].bytes(), width_};
    if (free_buffers_.empty()) free_buffers_.push_back(num_buffers_++);
    const Place place{nullptr, 0, free_buffers_.back()};
    free_buffers_.pop_back();
    if (output >= 0) copies_.push_back({place, output});
    return place;
  }

  bool MayWriteNow(int output, int index) const {
    const Tensor& y = k_.out[output];
    for (size_t i = 0; i < k_.in.size(); ++i) {
      if (k_.in[i].address == y.address && inputs_[i].last_read > index) return false;
    }
    return k_.req[output] == Req::kWrite && y.dtype == dtype_;
  }

  void RunBlock(std::byte* buffers, int64_t first, int64_t count, bool is_first) const {
    const auto at = [&](const Place& place) {
      return place.buffer >= 0 ? buffers + place.buffer * kBlockBytes
                               : place.array + first * place.stride;
    };
    for (const Load& load : loads_) {
      if (load.to.is_lasting && !is_first) continue;
      Dispatch<kAllTypes>(load.from.dtype, [&](auto tag) {
        using T = PLAIT_TYPE(tag);
        Gather(load.from.data<T>(), load.walk, first, count,
               reinterpret_cast<Widened<T>*>(at(load.to)));
      });
    }
    for (const Step& step : steps_) {
      step.loop(at(step.operands[0]), at(step.operands[1]), at(step.result), count, step.repeated,
                *step.bounds, step.past_cache);
    }
    for (const auto& [from, output] : copies_) {
      Store({at(from), {count}, dtype_}, PartOf(k_.out[output], first, {count}), k_.req[output]);
    }
  }

  const KernelCall& k_;
  /// What the formulas compute in.
  const DType dtype_;
  const int64_t width_;
  std::array<Value, Program::kMostInputs> inputs_{};
  std::array<Value, Program::kMostInstructions> results_{};
  /// A block's length is a multiple of this, and so of the widest vector's.
  int64_t period_ = 16;
  int num_buffers_ = 0;
  bool past_cache_ = false;
  SmallVector<int, 8> free_buffers_;

  std::vector<Load> loads_;
  std::vector<Step> steps_;
  SmallVector<Copy, 4> copies_;
};

}  // namespace

void RunInBlocks(const FusedFields& fields, const KernelCall& k) {
  const Schedule schedule(fields, k);
  ParallelFor(k.out[0].size(), kGrain,
              [&](int64_t first, int64_t last) { schedule.Run(first, last); });
}

}  // namespace plait::op
