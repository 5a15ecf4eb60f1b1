// Rows are stored as float32 or bfloat16, and always computed in float32.
#pragma once

#include <omp.h>
#include <stdint.h>

#include <functional>

using Count = int64_t;

template <class To, class From>
inline To same_bits(From value) {
  To result;
  __builtin_memcpy(&result, &value, sizeof result);
  return result;
}

#if defined(__AVX512F__)
constexpr Count LANES = 16;
#elif defined(__AVX__)
constexpr Count LANES = 8;
#else
constexpr Count LANES = 4;
#endif
using Lanes = float __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

inline void prefetch(const float* values, Count count) {
  for (Count i = 0; i < count; i += 16) __builtin_prefetch(values + i);
}

using Four = float __attribute__((vector_size(16), aligned(4), may_alias));

inline Four picked(const float* values, const int64_t* places) {
  return Four{values[places[0]], values[places[1]], values[places[2]], values[places[3]]};
}

template <class Join>
inline Four to_four(const Lanes s, Join join) {
  auto part = [s](int at) { return Four{s[at], s[at + 1], s[at + 2], s[at + 3]}; };
  Four joined = part(0);
  for (int at = 4; at < LANES; at += 4) joined = join(joined, part(at));
  return joined;
}

template <class Join>
inline float across(const Lanes lanes, Join join) {
  Four s = to_four(lanes, join);
  s = join(s, Four{s[2], s[3], s[0], s[1]});
  return join(s, Four{s[1], s[0], s[3], s[2]})[0];
}

// The sum of each of four vectors. Together they share most of the additions.
inline Four totals(const Lanes* sums) {
  Four parts[4];
  for (int n = 0; n < 4; n++) parts[n] = to_four(sums[n], std::plus());
  auto fold = [](Four a, Four b) {
    return Four{a[0], a[2], b[0], b[2]} + Four{a[1], a[3], b[1], b[3]};
  };
  return fold(fold(parts[0], parts[1]), fold(parts[2], parts[3]));
}

// The dot products of one row with four others.
[[gnu::always_inline]] inline Four dots(const float* one, const float* const* others, Count start,
                                        Count end) {
  Lanes sums[4] = {};
  Count i = start;
  for (; i + LANES <= end; i += LANES)
    for (int n = 0; n < 4; n++)
      sums[n] += *(const Lanes*)(one + i) * *(const Lanes*)(others[n] + i);
  Four total = totals(sums);
  for (; i < end; i++)
    total += one[i] * Four{others[0][i], others[1][i], others[2][i], others[3][i]};
  return total;
}

using bfloat16 = uint16_t;
// The library is built once for each type.
using Stored = STORED;

inline float get(float value) { return value; }
inline float get(bfloat16 value) { return same_bits<float>(uint32_t(value) << 16); }

inline void put(float& place, float value) { place = value; }
inline void put(bfloat16& place, float value) {
  uint32_t bits = same_bits<uint32_t>(value);
  place = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // To the nearest, ties to even.
}

// For x <= 0, to within float32's rounding. Unlike libm's, it vectorizes. NaN stays NaN.
inline float exponential(float x) {
  const float rounder = 12582912.f;  // Adding 1.5 * 2^23 leaves a whole number in the low bits.
  float clamped = x < -87.f ? -87.f : x;
  float shifted = clamped * 1.44269504f + rounder, twos = shifted - rounder;
  float r = clamped - twos * 0.693359375f + twos * 2.12194440e-4f;
  float tail = 1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720)));
  float series = 1 + r * (1 + r * (0.5f + r * tail));
  return x < -87.f ? 0.f : series * same_bits<float>((same_bits<uint32_t>(shifted) + 127) << 23);
}

// `sums` has a row for each thread. With a static schedule, that keeps results repeatable.
inline float* own_row(float* sums, Count width) { return sums + omp_get_thread_num() * width; }
