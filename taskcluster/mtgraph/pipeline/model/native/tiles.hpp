// Matrix products in float32. The right factor is cut into panels that are a few vectors wide.
#pragma once

#include <algorithm>

#include "numbers.hpp"

// A tile of the result fills three quarters of the processor's vector registers.
constexpr Count TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, PANEL = TILE_VECTORS * LANES;

struct alignas(64) PanelRow {
  float values[PANEL];
};

struct Strided {
  const float* values;
  Count row_step, column_step;

  const float& at(Count row, Count column) const {
    return values[row * row_step + column * column_step];
  }
  Strided from(Count row, Count column) const { return {&at(row, column), row_step, column_step}; }
};

inline Count groups_of(Count size, Count count) { return (count + size - 1) / size; }

// A panel that is not full ends in zeros.
inline void pack(const Strided from, Count rows, Count columns, PanelRow* panel) {
  if (columns < PANEL) std::fill_n(panel, rows, PanelRow{});
  if (from.column_step == 1 && columns == PANEL) {
    for (Count k = 0; k < rows; k++) __builtin_memcpy(panel + k, &from.at(k, 0), sizeof *panel);
    return;
  }
  // In squares, so that both sides are read and written a cache line at a time.
  for (Count first = 0; first < rows; first += 16)
    for (Count i = 0; i < columns; i++)
      for (Count k = first; k < std::min(rows, first + 16); k++) panel[k].values[i] = from.at(k, i);
}

template <Count ROWS>
inline void multiply_tile(Count depth, const Strided a, const PanelRow* panel, const Strided start,
                          float* to, Count to_step) {
  Lanes sums[ROWS][TILE_VECTORS];
  for (Count i = 0; i < ROWS; i++)
    for (Count j = 0; j < TILE_VECTORS; j++) sums[i][j] = ((const Lanes*)&start.at(i, 0))[j];
  for (Count k = 0; k < depth; k++) {
    // The processor does not foresee the steps through a transposed factor.
    __builtin_prefetch(&a.at(4 * TILE_ROWS, k), 0, 2);
    for (Count i = 0; i < ROWS; i++)
      for (Count j = 0; j < TILE_VECTORS; j++)
        sums[i][j] += a.at(i, k) * ((const Lanes*)panel[k].values)[j];
  }
  for (Count i = 0; i < ROWS; i++)
    for (Count j = 0; j < TILE_VECTORS; j++) ((Lanes*)(to + i * to_step))[j] = sums[i][j];
}

// to = start + a @ panel. Each sum runs in one order, whatever the other rows and the threads.
template <Count ROWS = TILE_ROWS>
inline void multiply_panel(Count rows, Count depth, Count columns, const Strided a,
                           const PanelRow* panel, const Strided start, float* to, Count to_step) {
  Count row = 0;
  for (; row + ROWS <= rows; row += ROWS) {
    float* place = to + row * to_step;
    if (columns == PANEL) {
      multiply_tile<ROWS>(depth, a.from(row, 0), panel, start.from(row, 0), place, to_step);
      continue;
    }
    float room[ROWS * PANEL] = {};
    for (Count i = 0; i < ROWS; i++) std::copy_n(&start.at(row + i, 0), columns, room + i * PANEL);
    multiply_tile<ROWS>(depth, a.from(row, 0), panel, {room, PANEL, 1}, room, PANEL);
    for (Count i = 0; i < ROWS; i++) std::copy_n(room + i * PANEL, columns, place + i * to_step);
  }
  if constexpr (ROWS > 1)
    if (row < rows)
      multiply_panel<ROWS - 1>(rows - row, depth, columns, a.from(row, 0), panel,
                               start.from(row, 0), to + row * to_step, to_step);
}
