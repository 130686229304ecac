// Comparison sorts spend their time on mispredicted branches, so neither sort here has any: short
// lists are ranked by counting, and the others go through a radix sort.

#include "operator/cpu/sort.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/parallel.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/sort_keys.h"

namespace plait::op {
namespace {

// The longest list for which counting beats the radix sort.
constexpr int kShortList = 64;
// Threads share a longer list than this, in blocks of at least this many.
constexpr int64_t kBlock = 32768;
constexpr int64_t kMostBlocks = 64;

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
  void Rank(int size) {
    // Padding, which is smaller than nothing, makes whole vectors.
    Word keys[kShortList];
    const auto padded = static_cast<int>(RoundUp(size, 4));
    for (int i = 0; i < padded; ++i) {
      keys[i] = i < size ? entries_[i].key : std::numeric_limits<Word>::max();
    }
    uint8_t ties[kShortList] = {};
    for (int i = 0; i < size; ++i) {
      Word smaller = 0;
      for (int j = 0; j < padded; ++j) smaller += keys[j] < keys[i] ? 1 : 0;
      spare_[smaller + ties[smaller]++] = entries_[i];
    }
    std::swap(entries_, spare_);
  }

  // One pass of the radix sort, by the byte at `shift`.
  void Distribute(int64_t size, int shift) {
    const Entry<Word>* from = entries_;
    Entry<Word>* to = spare_;
    const auto digit = [shift](Entry<Word> entry) { return entry.key >> shift & 0xff; };
    const int64_t block = std::max(kBlock, CeilDiv(size, kMostBlocks));
    SmallVector<std::array<int64_t, 256>, 1> places(CeilDiv(size, block));

    ParallelFor(size, block, [&places, from, digit, block](int64_t first, int64_t last) {
      int64_t* counts = places[first / block].data();
      for (int64_t i = first; i < last; ++i) ++counts[digit(from[i])];
    });
    int64_t like_the_first = 0;
    for (const auto& counts : places) like_the_first += counts[digit(from[0])];
    if (like_the_first == size) return;

    int64_t before = 0;
    for (int value = 0; value < 256; ++value) {
      for (auto& counts : places) before += std::exchange(counts[value], before);
    }
    ParallelFor(size, block, [&places, from, to, digit, block](int64_t first, int64_t last) {
      int64_t* next = places[first / block].data();
      const auto own_digit = digit;  // No store can change a copy, so it stays in a register.
      for (int64_t i = first; i < last; ++i) to[next[own_digit(from[i])]++] = from[i];
    });
    std::swap(entries_, spare_);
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
    ParallelFor(capacity, kBlock, [=, key = key](int64_t first, int64_t last) {
      const SortKeys<Bits> own_key = key;
      for (int64_t i = first; i < last; ++i) room[i] = {own_key(row[i]), static_cast<Word>(i)};
    });
    sorter.Sort(capacity);
    if (capacity < length) Sift(row, sorter);
    const Entry<Word>* best = sorter.entries();
    ParallelFor(wanted, kBlock, [=](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) positions[i] = static_cast<int64_t>(best[i].position);
    });
  }

  void Sift(const Bits* row, Sorter<Word>& sorter) const {
    constexpr int kBatch = 32;
    const SortKeys<Bits> own_key = key;
    auto bar = static_cast<Bits>(sorter.entries()[wanted - 1].key);
    int64_t size = wanted;
    for (int64_t first = capacity; first < length; first += kBatch) {
      const auto count = static_cast<int>(std::min<int64_t>(kBatch, length - first));
      Bits keys[kBatch];
      Bits passing = 0;
      for (int i = 0; i < count; ++i) {
        keys[i] = own_key(row[first + i]);
        passing += keys[i] < bar ? 1 : 0;
      }
      for (int i = 0; i < count && passing > 0; ++i) {
        if (keys[i] >= bar) continue;
        --passing;
        sorter.entries()[size++] = {keys[i], static_cast<Word>(first + i)};
        if (size < capacity) continue;
        sorter.Sort(std::exchange(size, wanted));
        bar = static_cast<Bits>(sorter.entries()[wanted - 1].key);
      }
    }
    sorter.Sort(size);
  }

  SortKeys<Bits> key;
  int64_t length;
  int64_t wanted;
  int64_t capacity = std::min(length, 2 * wanted + 8);
};

// `Word` holds a key, and a position.
template <typename Bits, typename Word>
void SortRowsOf(KernelMemory& memory, const Tensor& x, bool descending, const Tensor& positions) {
  const Selection<Bits, Word> selection{{x.dtype, descending}, x.shape[1], positions.shape[1]};
  const auto run = [&](int64_t first, int64_t last, Entry<Word>* room) {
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
  ParallelFor(x.shape[0], GrainFor(selection.length + 8 * selection.capacity),
              [&](int64_t first, int64_t last) {
                run(first, last, ThreadScratch<Entry<Word>>(room).data());
              });
}

}  // namespace

void SortRows(KernelMemory& memory, const Tensor& x, bool descending, const Tensor& positions) {
  DispatchWidth(SizeOf(x.dtype), [&](auto tag) {
    using Bits = PLAIT_TYPE(tag);
    if constexpr (sizeof(Bits) <= sizeof(uint32_t)) {
      if (x.shape[1] <= UINT32_MAX) {
        return SortRowsOf<Bits, uint32_t>(memory, x, descending, positions);
      }
    }
    SortRowsOf<Bits, uint64_t>(memory, x, descending, positions);
  });
}

}  // namespace plait::op
