#pragma once

// The layout of a RecordIO file, which docs/formats.md describes.

#include <cstdint>

namespace plait::io::record_format {

constexpr uint32_t kMagic = 0xCED7230A;
constexpr int kLengthBits = 29;
constexpr int64_t kAlignment = 4;

/// A record is split wherever it holds the magic number at an aligned offset.
enum Role : uint32_t { kWhole, kFirst, kMiddle, kLast };

struct PartHeader {
  uint32_t magic;
  uint32_t role_and_length;

  uint32_t role() const { return role_and_length >> kLengthBits; }
  int64_t length() const { return role_and_length & ((1U << kLengthBits) - 1); }
};

constexpr int64_t kHeaderBytes = sizeof(PartHeader);

constexpr int64_t Padded(int64_t length) { return (length + kAlignment - 1) & -kAlignment; }

}  // namespace plait::io::record_format
