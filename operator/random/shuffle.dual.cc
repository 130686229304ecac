#include <algorithm>
#include <cmath>

#include "operator/for_each.h"
#include "operator/random/philox.h"
#include "operator/random/scramble.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

/// A random order in which any place can be found by itself, so that no step is serial.
///
/// It is a Feistel network on the cells of a square that holds all the places. One that lands
/// beyond them goes through again, which ends because every cycle returns to its start.
class Permutation {
 public:
  explicit Permutation(int64_t size) : size_(size) {
    // An even side makes odd and even permutations equally likely.
    const auto root = static_cast<int64_t>(std::ceil(std::sqrt(static_cast<double>(size))));
    side_ = RoundUp(std::max<int64_t>(root, 8), 2);
    // Each two rounds divide what is left of any pattern by about the side.
    rounds_ = std::max(6, static_cast<int>(72 / std::log2(static_cast<double>(side_))));
  }

  /// Chooses the order, as a table of how far each round moves each line of the square.
  void Draw(const KernelCall& k) {
    const int64_t side = side_;
    auto* steps = k.Scratch<uint32_t>(rounds_ * side);
    const CallKey key(k);
    const auto body = PLAIT_BODY(int64_t round, int64_t line) {
      const uint64_t secret = Scramble(Scramble((*key).seed) + (*key).call);
      steps[round * side + line] =
          HighWord(HighWord(Scramble(secret + (round << 32 | line))) * static_cast<uint64_t>(side));
    };
    ForEach(k, {rounds_, side}, body, 8);
    steps_ = steps;
  }

  PLAIT_HOST_DEVICE int64_t At(int64_t place) const {
    int64_t left = place / side_;
    int64_t right = place % side_;
    do {
      for (int64_t round = 0; round < rounds_; ++round) {
        const int64_t sum = left + steps_[round * side_ + right];
        left = right;
        right = sum >= side_ ? sum - side_ : sum;
      }
    } while (left * side_ + right >= size_);
    return left * side_ + right;
  }

 private:
  int64_t size_;
  int64_t side_;
  int64_t rounds_;
  const uint32_t* steps_ = nullptr;
};

template <typename T>
void Shuffle(const NoParams&, const KernelCall& k) {
  const int64_t rows = k.in[0].shape[0];
  const int64_t columns = k.in[0].size() / rows;
  Permutation order(rows);
  order.Draw(k);
  auto* sources = k.Scratch<int64_t>(rows);
  const auto choose = PLAIT_BODY(int64_t row) { sources[row] = order.At(row); };
  ForEach(k, rows, choose, 32);

  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  ForEach(
      k, {rows, columns}, PLAIT_BODY(int64_t row, int64_t column) {
        y[row * columns + column] = x[sources[row] * columns + column];
      });
}

PLAIT_OP(_shuffle, NoParams)
    .Alias("shuffle")
    .Doc("Puts the slices along the first axis in a random order.")
    .Input("data", "An array with at least one axis.")
    .InferShape([](const NoParams&, Shapes& s) {
      s.TieAll();
      PLAIT_CHECK(s.in(0) != Shape(), "the input must have at least one axis");
    })
    .Random()
    .Dual(PLAIT_BY_WIDTH(out[0], Shuffle), kTakesHalves);

}  // namespace
}  // namespace plait::op
