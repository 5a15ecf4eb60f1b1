// Matrix products in 8-bit integers. Each row of the input and each column of the weights has a
// scale of its own, so that a result does not depend on the batch.
#pragma once

#include <cmath>
#include <vector>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "tiles.hpp"

// Each holds four bytes.
using Words = int32_t __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

// Inputs have only 7 bits: with 8, a pair of products would overflow AVX2's 16-bit sums.
constexpr float TOP = 127;

// Adds to each sum the four products of its word's bytes.
inline Words add_products(Words sums, Words inputs, Words weights) {
#if defined(__AVX512VNNI__)
  return Words(_mm512_dpbusd_epi32(__m512i(sums), __m512i(inputs), __m512i(weights)));
#elif defined(__AVX512BW__)
  const __m512i pairs = _mm512_maddubs_epi16(__m512i(inputs), __m512i(weights));
  return sums + Words(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#elif defined(__AVX2__) && !defined(__AVX512F__)
  const __m256i pairs = _mm256_maddubs_epi16(__m256i(inputs), __m256i(weights));
  return sums + Words(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#else
  for (int shift = 0; shift < 32; shift += 8)
    sums += (inputs >> shift & 255) * (((weights >> shift & 255) ^ 128) - 128);
  return sums;
#endif
}

inline Lanes to_floats(Words words) { return __builtin_convertvector(words, Lanes); }

// a * b + c, rounded once. Left to itself, a compiler fuses these in some tiles and not in others,
// and the next rounding to bytes would magnify that last bit.
template <class Vector>
[[gnu::always_inline]] inline Vector fused(Vector a, Vector b, Vector c) {
#pragma GCC unroll 16
  for (size_t n = 0; n < sizeof c / sizeof(float); n++) c[n] = std::fma(a[n], b[n], c[n]);
  return c;
}

// Lines of bytes, each filled with zeros to whole vectors.
struct ByteLines {
  Count step = 0;
  std::vector<int32_t> words;
  std::vector<float> scales, offsets;

  ByteLines() = default;
  ByteLines(Count count, Count width)
      : step(groups_of(4 * LANES, width) * LANES), words(count * step), scales(count),
        offsets(count) {}
  const int32_t* operator[](Count line) const { return &words[line * step]; }
  char* bytes(Count line) { return (char*)&words[line * step]; }
};

// An input is its row's offset, plus its byte times the scale.
inline ByteLines input_bytes(Count rows, Count width, const float* from) {
  ByteLines lines(rows, width);
  for (Count row = 0; row < rows; row++, from += width) {
    float low = from[0], high = from[0];
#pragma omp simd reduction(min : low) reduction(max : high)
    for (Count i = 0; i < width; i++) {
      low = from[i] < low ? from[i] : low;
      high = from[i] > high ? from[i] : high;
    }
    const float inverse = TOP / std::max(high - low, 1e-30f);
    char* bytes = lines.bytes(row);
#pragma omp simd
    for (Count i = 0; i < width; i++) bytes[i] = int32_t((from[i] - low) * inverse + 0.5f);
    lines.scales[row] = 1 / inverse, lines.offsets[row] = low;
  }
  return lines;
}

class IntegerMatrix {
 public:
  IntegerMatrix(Count inputs, Count outputs, Strided weight)
      : depth_(groups_of(4, inputs)), columns_(groups_of(PANEL, outputs) * PANEL, inputs),
        panels_(groups_of(PANEL, outputs) * depth_) {
    for (Count column = 0; column < outputs; column++) {
      float largest = 1e-30f, total = 0;
      for (Count k = 0; k < inputs; k++)
        largest = std::max(largest, std::abs(weight.at(k, column)));
      const float scale = columns_.scales[column] = largest / TOP;
      for (Count k = 0; k < inputs; k++) {
        const float level = std::nearbyint(weight.at(k, column) / scale);
        columns_.bytes(column)[k] = int32_t(level), total += level;
      }
      // What an input row's offset is multiplied by.
      columns_.offsets[column] = total * scale;
      for (Count k = 0; k < depth_; k++)
        panels_[column / PANEL * depth_ + k].words[column % PANEL] = columns_[column][k];
    }
  }

  // to = bias + rows @ the panel that begins at `column`, of which `width` columns are wanted.
  template <Count ROWS = TILE_ROWS>
  void multiply_panel(const ByteLines& rows, Count row, Count column, Count width,
                      const float* bias, float* to, Count to_step) const {
    const Count count = rows.scales.size();
    for (; row + ROWS <= count; row += ROWS) {
      Words sums[ROWS][TILE_VECTORS] = {};
      const PanelWords* panel = &panels_[column / PANEL * depth_];
      for (Count k = 0; k < depth_; k++)
#pragma GCC unroll 8
        for (Count i = 0; i < ROWS; i++)
#pragma GCC unroll 8
          for (Count j = 0; j < TILE_VECTORS; j++)
            sums[i][j] = add_products(sums[i][j], Words{} + rows[row + i][k],
                                      ((const Words*)panel[k].words)[j]);
      const Lanes *scales = (const Lanes*)&columns_.scales[column],
                  *offsets = (const Lanes*)&columns_.offsets[column];
#pragma GCC unroll 8
      for (Count i = 0; i < ROWS; i++) {
        float room[PANEL], *place = to + (row + i) * to_step;
        const Lanes scale = rows.scales[row + i] - Lanes{}, offset = rows.offsets[row + i] - Lanes{};
#pragma GCC unroll 8
        for (Count j = 0; j < TILE_VECTORS; j++)
          ((Lanes*)(width < PANEL ? room : place))[j] =
              fused(to_floats(sums[i][j]) * scale, scales[j],
                    fused(offset, offsets[j], ((const Lanes*)bias)[j]));
        if (width < PANEL) std::copy_n(room, width, place);
      }
    }
    if constexpr (ROWS > 1)
      if (row < count) multiply_panel<ROWS - 1>(rows, row, column, width, bias, to, to_step);
  }

  // Each row's products with four of the columns.
  void multiply_four(const ByteLines& rows, const int64_t* columns, Four bias, float* to,
                     Count to_step) const {
    const Four scales = picked(columns_.scales.data(), columns),
               offsets = picked(columns_.offsets.data(), columns);
    for (size_t row = 0; row < rows.scales.size(); row++) {
      Words sums[4] = {};
      for (Count k = 0; k < rows.step; k += LANES)
        for (int n = 0; n < 4; n++)
          sums[n] = add_products(sums[n], *(const Words*)(rows[row] + k),
                                 *(const Words*)(columns_[columns[n]] + k));
      const Lanes parts[4] = {to_floats(sums[0]), to_floats(sums[1]), to_floats(sums[2]),
                              to_floats(sums[3])};
      *(Four*)(to + row * to_step) = fused(totals(parts) * rows.scales[row], scales,
                                           fused(rows.offsets[row] - Four{}, offsets, bias));
    }
  }

 private:
  struct alignas(64) PanelWords {
    int32_t words[PANEL];
  };

  Count depth_;
  ByteLines columns_;
  std::vector<PanelWords> panels_;
};
