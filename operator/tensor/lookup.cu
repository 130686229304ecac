#include "operator/cuda/for_each.cuh"
#include "operator/primitives.h"
#include "operator/tensor/lookup.h"

namespace plait::op {
namespace {

// Finds the table's word for each word of the selection.
class Finder {
 public:
  Finder(const Lookup& lookup, int64_t row_words)
      : places_(lookup.places),
        length_(lookup.table.length),
        count_(lookup.count),
        row_words_(row_words) {}

  // `kNowhere` if there is none.
  __device__ int64_t operator()(int64_t word) const {
    const cuda::Divisor::Result row = row_words_.Divide(word);
    const cuda::Divisor::Result index = count_.Divide(row.quotient);
    const int64_t place = places_[index.remainder];
    if (place == kNowhere) return kNowhere;
    return (index.quotient * length_ + place) * row_words_.value() + row.remainder;
  }

 private:
  const int64_t* places_;
  int64_t length_;
  cuda::Divisor count_;
  cuda::Divisor row_words_;
};

enum class Direction { kFromTable, kToTable };

template <typename Word>
void MoveWords(const KernelCall& k, const Lookup& lookup, const Tensor& table,
               const Tensor& selection, Direction direction) {
  constexpr int64_t kWidth = sizeof(Word);
  const Finder find(lookup, lookup.table.inner * SizeOf(table.dtype) / kWidth);
  Word* stored = table.data<Word>();
  Word* selected = selection.data<Word>();
  ForEach(
      k, selection.nbytes() / kWidth, PLAIT_BODY(int64_t i) {
        const int64_t at = find(i);
        if (direction == Direction::kFromTable) {
          selected[i] = at == kNowhere ? Word{} : stored[at];
        } else if (at != kNowhere) {
          stored[at] = selected[i];
        }
      });
}

// In the widest words that every row is aligned to.
void Move(const KernelCall& k, const Lookup& lookup, const Tensor& table, const Tensor& selection,
          Direction direction) {
  using Widest = cuda::Pack<uint64_t, 2>;
  if (selection.size() == 0) return;
  const uintptr_t bits = reinterpret_cast<uintptr_t>(table.address) |
                         reinterpret_cast<uintptr_t>(selection.address) |
                         lookup.table.inner * SizeOf(table.dtype);
  if (bits % sizeof(Widest) == 0) return MoveWords<Widest>(k, lookup, table, selection, direction);
  DispatchWidth(static_cast<int64_t>(bits & -bits), [&](auto tag) {
    MoveWords<PLAIT_TYPE(tag)>(k, lookup, table, selection, direction);
  });
}

template <typename T>
void Add(const KernelCall& k, const Lookup& lookup, const Tensor& selection, const Tensor& table) {
  const Finder find(lookup, lookup.table.inner);
  const T* terms = selection.data<T>();
  T* sums = table.data<T>();
  ForEach(
      k, selection.size(), PLAIT_BODY(int64_t i) {
        if (const int64_t at = find(i); at != kNowhere) AddTo(sums[at], terms[i]);
      });
}

}  // namespace

void GatherRows(const KernelCall& k, const Lookup& lookup, const Tensor& table,
                const Tensor& selection) {
  Move(k, lookup, table, selection, Direction::kFromTable);
}

void SetRows(const KernelCall& k, const Lookup& lookup, const Tensor& selection,
             const Tensor& table) {
  Move(k, lookup, table, selection, Direction::kToTable);
}

void SumRows(const KernelCall& k, const Lookup& lookup, const Tensor& selection,
             const Tensor& table, Req req) {
  if (req == Req::kWrite) Fill(k, table, 0);
  if (selection.size() == 0) return;
  Dispatch<kReals>(table.dtype,
                   [&](auto tag) { Add<PLAIT_TYPE(tag)>(k, lookup, selection, table); });
}

}  // namespace plait::op
