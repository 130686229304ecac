// Comparison sorts spend their time on mispredicted branches, so neither sort here has any: short
// lists are ranked by counting, and the others go through a radix sort.

#include "operator/cpu/sort.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "base/parallel.h"
#include "operator/cpu/simd.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/sort_keys.h"

#define HWY_TARGET_INCLUDE "operator/cpu/sort.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

// Threads share a longer list than this, in blocks of at least this many.
constexpr int64_t kBlock = 32768;
constexpr int64_t kMostBlocks = 64;

// `ParallelFor`, less the call for a list of one block.
template <typename Body>
HWY_INLINE void ForEachBlock(int64_t size, int64_t block, Body body) {
  size <= block ? body(0, size) : ParallelFor(size, block, body);
}

template <typename Word>
struct Entry {
  Word key;
  Word position;
};

// Entries, and as much room beside them. Each pass of a sort moves them to the other side.
template <typename Word>
class Sorter {
 public:
  Sorter(Entry<Word>* room, int64_t capacity, int key_bits)
      : entries_(room), spare_(room + capacity), key_bits_(key_bits) {}

  Entry<Word>* entries() const { return entries_; }

  // Sorts the first `size` by key, and keeps the order of equal ones.
  void Sort(int64_t size) {
    if (size <= kShortList) return Rank(static_cast<int>(size));
    for (int shift = 0; shift < key_bits_; shift += 8) Distribute(size, shift);
  }

 private:
  // Vectors compare signed numbers faster.
  using Signed = std::make_signed_t<Word>;
  using Tag = hn::ScalableTag<Signed>;
  static constexpr int kLanes = hn::MaxLanes(Tag());
  // The longest list for which counting beats the radix sort.
  static constexpr int kShortList = std::min(32 * kLanes, 256);

  // An entry's place is the number of smaller keys, plus that of the equal ones before it.
  void Rank(int size) {
    constexpr Word kSign = Word{1} << (8 * sizeof(Word) - 1);
    const Entry<Word>* from = entries_;
    Entry<Word>* to = spare_;
    Signed keys[kShortList + 2 * kLanes];
    Signed smaller[kShortList];
    Word ties[kShortList];
    for (int i = 0; i < size; ++i) keys[i] = static_cast<Signed>(from[i].key ^ kSign);
    std::fill_n(keys + size, 2 * kLanes, 0);

    const Tag tag;
    for (int i = 0; i < size; i += 2 * kLanes) {
      const auto left = hn::LoadU(tag, keys + i);
      const auto right = hn::LoadU(tag, keys + i + kLanes);
      auto below_left = hn::Zero(tag);
      auto below_right = hn::Zero(tag);
#pragma GCC unroll 4
      for (int j = 0; j < size; ++j) {
        const auto other = hn::Set(tag, keys[j]);  // A true comparison is -1.
        below_left = hn::Sub(below_left, hn::VecFromMask(tag, hn::Lt(other, left)));
        below_right = hn::Sub(below_right, hn::VecFromMask(tag, hn::Lt(other, right)));
      }
      hn::StoreU(below_left, tag, smaller + i);
      hn::StoreU(below_right, tag, smaller + i + kLanes);
      std::fill_n(ties + i, 2 * kLanes, 0);
    }
    for (int i = 0; i < size; ++i) to[smaller[i] + ties[smaller[i]]++] = from[i];
    std::swap(entries_, spare_);
  }

  // One pass of the radix sort, by the byte at `shift`.
  void Distribute(int64_t size, int shift) {
    const Entry<Word>* from = entries_;
    Entry<Word>* to = spare_;
    const int64_t block = std::max(kBlock, CeilDiv(size, kMostBlocks));
    const int64_t blocks = CeilDiv(size, block);
    const ThreadScratch<std::array<Word, 256>> scratch(blocks);
    std::array<Word, 256>* places = scratch.data();

    ForEachBlock(size, block, [=](int64_t first, int64_t last) HWY_ATTR {
      Count(from + first, last - first, shift, places[first / block]);
    });
    int64_t like_the_first = 0;
    for (int64_t i = 0; i < blocks; ++i) like_the_first += places[i][Digit(from[0], shift)];
    if (like_the_first == size) return;

    Word before = 0;
    for (int digit = 0; digit < 256; ++digit) {
      for (int64_t i = 0; i < blocks; ++i) before += std::exchange(places[i][digit], before);
    }
    ForEachBlock(size, block, [=](int64_t first, int64_t last) HWY_ATTR {
      Place(from + first, last - first, shift, places[first / block], to);
    });
    std::swap(entries_, spare_);
  }

  static size_t Digit(Entry<Word> entry, int shift) { return entry.key >> shift & 0xff; }

  static void Count(const Entry<Word>* from, int64_t size, int shift,
                    std::array<Word, 256>& counts) {
    counts.fill(0);
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) ++counts[Digit(from[i], shift)];
  }

  static void Place(const Entry<Word>* from, int64_t size, int shift, std::array<Word, 256>& next,
                    Entry<Word>* to) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) {
      const Entry<Word> entry = from[i];
      to[next[Digit(entry, shift)]++] = entry;
    }
  }

  Entry<Word>* entries_;
  Entry<Word>* spare_;
  int key_bits_;
};

// Finds the first `wanted` of each row in sorted order. It holds `capacity` candidates. When they
// fill up it keeps the best, and the last of those is the bar that later elements must pass.
template <typename Bits, typename Word>
struct Selection {
  void Run(const Bits* row, Entry<Word>* room, int64_t* positions) const {
    Sorter<Word> sorter(room, capacity, 8 * sizeof(Bits));
    ForEachBlock(capacity, kBlock, [=](int64_t first, int64_t last) HWY_ATTR {
      const SortKeys<Bits> own_key = key;  // No store can change a copy, so the loop vectorises.
      for (int64_t i = first; i < last; ++i) room[i] = {own_key(row[i]), static_cast<Word>(i)};
    });
    sorter.Sort(capacity);
    if (capacity < length) Sift(row, sorter);
    const Entry<Word>* best = sorter.entries();
    ForEachBlock(wanted, kBlock, [=](int64_t first, int64_t last) HWY_ATTR {
      for (int64_t i = first; i < last; ++i) positions[i] = static_cast<int64_t>(best[i].position);
    });
  }

  void Sift(const Bits* row, Sorter<Word>& sorter) const {
    const SortKeys<Bits> own_key = key;
    auto bar = static_cast<Bits>(sorter.entries()[wanted - 1].key);
    int64_t size = wanted;
    for (int64_t first = capacity; first < length; first += kBatch) {
      const auto count = static_cast<int>(std::min(kBatch, length - first));
      Bits keys[kBatch];
      Bits passing = 0;
      for (int i = 0; i < count; ++i) {
        keys[i] = own_key(row[first + i]);
        passing |= keys[i] < bar ? 1 : 0;
      }
      if (passing == 0) continue;
      if (size + count > capacity) {
        sorter.Sort(std::exchange(size, wanted));
        bar = static_cast<Bits>(sorter.entries()[wanted - 1].key);
      }
      Entry<Word>* entries = sorter.entries();
      for (int i = 0; i < count; ++i) {
        entries[size] = {keys[i], static_cast<Word>(first + i)};
        size += keys[i] < bar ? 1 : 0;
      }
    }
    sorter.Sort(size);
  }

  // So many elements are held against the bar at once. Mostly none passes.
  static constexpr int64_t kBatch = 16;

  SortKeys<Bits> key;
  int64_t length;
  int64_t wanted;
  int64_t capacity = std::min(length, RoundUp(2 * wanted + kBatch, kBatch));
};

// `Word` holds a key, and a position.
template <typename Bits, typename Word>
void SortRowsOf(KernelMemory& memory, const Tensor& x, bool descending, const Tensor& positions) {
  const Selection<Bits, Word> selection{{x.dtype, descending}, x.shape[1], positions.shape[1]};
  const auto run = [&](int64_t first, int64_t last, Entry<Word>* room) HWY_ATTR {
    for (int64_t row = first; row < last; ++row) {
      selection.Run(x.data<Bits>() + row * selection.length, room,
                    positions.data<int64_t>() + row * selection.wanted);
    }
  };
  const int64_t room = 2 * selection.capacity;
  if (selection.capacity > 2 * kBlock) {
    const int64_t bytes = room * static_cast<int64_t>(sizeof(Entry<Word>));
    return run(0, x.shape[0], static_cast<Entry<Word>*>(memory.Scratch(bytes)));
  }
  const int64_t grain = GrainFor(selection.length + 8 * selection.capacity);
  ParallelFor(x.shape[0], grain, [&](int64_t first, int64_t last) HWY_ATTR {
    run(first, last, ThreadScratch<Entry<Word>>(room).data());
  });
}

void SortRows(KernelMemory& memory, const Tensor& x, bool descending, const Tensor& positions) {
  DispatchWidth(SizeOf(x.dtype), [&](auto tag) HWY_ATTR {
    using Bits = PLAIT_TYPE(tag);
    if constexpr (sizeof(Bits) <= sizeof(uint32_t)) {
      if (x.shape[1] <= UINT32_MAX) {
        return SortRowsOf<Bits, uint32_t>(memory, x, descending, positions);
      }
    }
    SortRowsOf<Bits, uint64_t>(memory, x, descending, positions);
  });
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

void SortRows(KernelMemory& memory, const Tensor& x, bool descending, const Tensor& positions) {
  PLAIT_SIMD(SortRows)(memory, x, descending, positions);
}

}  // namespace plait::op
#endif
