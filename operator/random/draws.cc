#include "operator/random/draws.h"

#include "base/parallel.h"
#include "operator/cpu/simd.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/random/philox.h"

#define HWY_TARGET_INCLUDE "operator/random/draws.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

// The compiler vectorises this across blocks, so the generator is written only once.
[[gnu::flatten, gnu::noinline]] void FillWords(RandomKey key, int64_t first, int64_t count,
                                               uint32_t* words) {
  for (int64_t i = 0; i < count / 4; ++i) {
    const PhiloxBlock block = RandomBlock(key, first / 4 + i);
    words[4 * i] = block.words[0];
    words[4 * i + 1] = block.words[1];
    words[4 * i + 2] = block.words[2];
    words[4 * i + 3] = block.words[3];
  }
}

template <typename T>
void FillUniform(RandomKey key, int64_t first, int64_t count, T* items) {
  const ThreadScratch<uint32_t> words(count * kWordsIn<T>);
  FillWords(key, first * kWordsIn<T>, count * kWordsIn<T>, words.data());
  for (int64_t i = 0; i < count; ++i) items[i] = UnitUniform<T>(&words[i * kWordsIn<T>]);
}

// The Box-Muller transform turns each neighbouring pair of uniform values into two normal ones.
template <typename T>
void FillNormal(RandomKey key, int64_t first, int64_t count, T* items) {
  using V = Vec<T>;
  const typename V::Tag tag;
  FillUniform(key, first, count, items);
  for (int64_t i = 0; i < count; i += 2 * V::kLanes) {
    V u;
    V v;
    hn::LoadInterleaved2(tag, items + i, u.raw, v.raw);
    const V radius = Sqrt(Log(V(1) - u) * T(-2));
    const V angle = v * T(6.283185307179586);
    hn::StoreInterleaved2((radius * hn::Cos(tag, angle.raw)).raw,
                          (radius * hn::Sin(tag, angle.raw)).raw, tag, items + i);
  }
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {
namespace {

constexpr int64_t kPiece = 4096;
// Whole blocks, and whole pairs of the widest vectors.
constexpr int64_t kStep = 32;

template <typename T>
void Draw(void (*fill)(RandomKey, int64_t, int64_t, T*), RandomKey key, int64_t count,
          DrawSink<T> sink) {
  ParallelFor(count, kPiece, [&](int64_t first, int64_t last) {
    const ThreadScratch<T> items(kPiece);
    fill(key, first, RoundUp(last - first, kStep), items.data());
    sink(first, last - first, items.data());
  });
}

}  // namespace

void DrawWords(RandomKey key, int64_t count, DrawSink<uint32_t> sink) {
  Draw(PLAIT_SIMD(FillWords), key, count, sink);
}

template <typename T>
void DrawUniform(RandomKey key, int64_t count, DrawSink<T> sink) {
  Draw(PLAIT_SIMD(FillUniform<T>), key, count, sink);
}

template <typename T>
void DrawNormal(RandomKey key, int64_t count, DrawSink<T> sink) {
  Draw(PLAIT_SIMD(FillNormal<T>), key, count, sink);
}

template void DrawUniform(RandomKey, int64_t, DrawSink<float>);
template void DrawUniform(RandomKey, int64_t, DrawSink<double>);
template void DrawNormal(RandomKey, int64_t, DrawSink<float>);
template void DrawNormal(RandomKey, int64_t, DrawSink<double>);

}  // namespace plait::op
#endif
