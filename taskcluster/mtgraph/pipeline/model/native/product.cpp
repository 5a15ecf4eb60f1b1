// The matrix products of a training in float32.
#include "tiles.hpp"

// So many rows of a panel are packed at a time, and stay in a core's cache.
constexpr Count DEPTH = 256;

// On AMD's processors, torch's BLAS does not use AVX-512, and so has half the speed that it could.
extern "C" Count beats_torchs_products(Count) {
#ifdef __AVX512F__
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

// to = a @ b, or to += a @ b. The factors may have any steps; `to` is contiguous.
extern "C" void product(Count threads, Count rows, Count depth, Count columns, const float* a,
                        Count a_row_step, Count a_column_step, const float* b, Count b_row_step,
                        Count b_column_step, float* to, Count adds) {
  const Strided left{a, a_row_step, a_column_step}, right{b, b_row_step, b_column_step};
  const Count per_panel = groups_of(TILE_ROWS, rows), tiles = per_panel * groups_of(PANEL, columns);
#pragma omp parallel num_threads(threads)
  {
    const Count own = omp_get_thread_num(), team = omp_get_num_threads();
    const Count begin = tiles * own / team, end = tiles * (own + 1) / team;
    PanelRow panel[DEPTH];
    const float zeros[PANEL] = {};
    for (Count k = 0; k < depth; k += DEPTH)
      for (Count tile = begin; tile < end; tile += per_panel - tile % per_panel) {
        const Count row = tile % per_panel * TILE_ROWS, column = tile / per_panel * PANEL;
        const Count height = std::min(rows - row, (end - tile) * TILE_ROWS);
        const Count width = std::min(PANEL, columns - column), deep = std::min(DEPTH, depth - k);
        float* place = to + row * columns + column;
        const Strided start = adds || k ? Strided{place, columns, 1} : Strided{zeros, 0, 1};
        pack(right.from(k, column), deep, width, panel);
        multiply_panel(height, deep, width, left.from(row, k), panel, start, place, columns);
      }
  }
}
