// Attention on packed rows, one head of one sentence at a time, so nothing is padded to a batch.
#include "numbers.hpp"

namespace {

// Scratch matrices have room for whole blocks. What lands in the extra room is never stored.
constexpr Count BLOCK_ROWS = 4, ROOM = 16;
inline Count padded(Count count) { return (count + ROOM - 1) / ROOM * ROOM; }

struct Matrix {
  float* values;
  Count rows, columns, row_step, column_step;

  float* operator[](Count row) const { return values + row * row_step; }
  Matrix transposed() const { return {values, columns, rows, column_step, row_step}; }
};

struct Scratch {
  float* free;

  Matrix take(Count rows, Count columns) {
    Matrix matrix{free, rows, columns, padded(columns), 1};
    free += padded(rows) * padded(columns);
    return matrix;
  }
};

template <int SPAN>
inline void multiply_block(const Matrix& a, const Matrix& b, const Matrix& c, Count row, Count at) {
  Lanes sums[BLOCK_ROWS][SPAN] = {};
  for (Count k = 0; k < a.columns; k++)
    for (Count i = 0; i < BLOCK_ROWS; i++)
      for (int j = 0; j < SPAN; j++)
        sums[i][j] += a[row + i][k * a.column_step] * ((const Lanes*)(b[k] + at))[j];
  for (Count i = 0; i < BLOCK_ROWS; i++)
    for (int j = 0; j < SPAN; j++) ((Lanes*)(c[row + i] + at))[j] = sums[i][j];
}

// Only `a` may be a transposed view.
Matrix product(const Matrix a, const Matrix b, Scratch& scratch) {
  const Matrix c = scratch.take(a.rows, b.columns);
  for (Count row = 0; row < a.rows; row += BLOCK_ROWS) {
    Count at = 0;
    for (; at + LANES < b.columns; at += 2 * LANES) multiply_block<2>(a, b, c, row, at);
    if (at < b.columns) multiply_block<1>(a, b, c, row, at);
  }
  return c;
}

Matrix transpose(const Matrix from, Scratch& scratch) {
  const Matrix to = scratch.take(from.columns, from.rows);
  for (Count column = 0; column < from.columns; column++) {
    *(Lanes*)(to[column] + (from.rows - 1) / LANES * LANES) = Lanes{};
    for (Count row = 0; row < from.rows; row++) to[column][row] = from[row][column];
  }
  return to;
}

// The part of a tensor of rows that belongs to one head of one sentence.
struct Part {
  Count first_row, rows, first_column, columns;

  Matrix load(const Stored* all, Count step, const float* bias, Scratch& scratch) const {
    const Matrix to = scratch.take(rows, columns);
    for (Count row = 0; row < rows; row++) {
      const Stored* from = all + (first_row + row) * step + first_column;
      *(Lanes*)(to[row] + (columns - 1) / LANES * LANES) = Lanes{};
#pragma omp simd simdlen(LANES)
      for (Count i = 0; i < columns; i++)
        to[row][i] = get(from[i]) + (bias ? bias[first_column + i] : 0.f);
    }
    return to;
  }

  void store(const Matrix from, Stored* all, Count step, float* sums) const {
    for (Count row = 0; row < rows; row++) {
      Stored* to = all + (first_row + row) * step + first_column;
#pragma omp simd simdlen(LANES)
      for (Count i = 0; i < columns; i++) put(to[i], from[row][i]);
      if (!sums) continue;
#pragma omp simd simdlen(LANES)
      for (Count i = 0; i < columns; i++) sums[first_column + i] += from[row][i];
    }
  }
};

// A row for each key and a column for each query, so that no sum runs across a vector.
Matrix weigh(const Matrix queries, const Matrix keys, bool causal, Scratch& scratch) {
  const Matrix weights = product(keys, transpose(queries, scratch), scratch);
  const float scale = 1 / __builtin_sqrtf(keys.columns), barred = -__builtin_inff();
  for (Count at = 0; at < weights.columns; at += LANES) {
    float highest[LANES], mass[LANES] = {};
    for (float& each : highest) each = barred;
    for (Count key = 0; key < weights.rows; key++) {
      float* line = weights[key] + at;
      const int32_t first_seeing = causal ? key - at : 0;
#pragma omp simd
      for (int32_t i = 0; i < LANES; i++) {
        float score = line[i] * scale;
        line[i] = score = i < first_seeing ? barred : score;
        highest[i] = score > highest[i] ? score : highest[i];
      }
    }
    for (Count key = 0; key < weights.rows; key++) {
      float* line = weights[key] + at;
#pragma omp simd
      for (Count i = 0; i < LANES; i++) mass[i] += line[i] = exponential(line[i] - highest[i]);
    }
    const Lanes inverse = 1 / *(Lanes*)mass;
    for (Count key = 0; key < weights.rows; key++) *(Lanes*)(weights[key] + at) *= inverse;
  }
  return weights;
}

// Turns the gradient of the weights into that of the products that they came from.
void through_softmax(const Matrix gradient, const Matrix weights, float scale) {
  for (Count at = 0; at < weights.columns; at += LANES) {
    auto lanes = [at](const Matrix& of, Count key) { return (Lanes*)(of[key] + at); };
    Lanes mean = {};
    for (Count key = 0; key < weights.rows; key++)
      mean += *lanes(gradient, key) * *lanes(weights, key);
    for (Count key = 0; key < weights.rows; key++)
      *lanes(gradient, key) = (*lanes(gradient, key) - mean) * *lanes(weights, key) * scale;
  }
}

}  // namespace

// The floats of scratch memory that each thread needs.
extern "C" Count attention_room(Count, Count longest, Count head_width) {
  return padded(longest) * (2 * padded(longest) + 9 * padded(head_width));
}

// `biases` are those of the queries, the keys and the values, end to end, and so are `sums`.
// Without `of_queries`, this writes the attended rows to `output`. With it, `output` is their
// gradient, and this writes the other gradients, which are laid out as their inputs are.
extern "C" void attention(Count threads, Count sentences, Count heads, Count width, Count causal,
                          const int64_t* query_starts, const int64_t* key_starts,
                          const Stored* queries, const Stored* keys, const Stored* values,
                          Count query_step, Count key_step, const float* biases, float* memory,
                          Count room, Stored* output, Stored* of_queries, Stored* of_keys,
                          Stored* of_values, float* sums) {
  const Count head_width = width / heads;
#pragma omp parallel for num_threads(threads) schedule(static, heads)
  for (Count job = 0; job < sentences * heads; job++) {
    auto part = [=](const int64_t* starts) {
      const int64_t* start = starts + job / heads;
      return Part{start[0], start[1] - start[0], job % heads * head_width, head_width};
    };
    const Part asking = part(query_starts), asked = part(key_starts);
    Scratch scratch{own_row(memory, room)};
    const Matrix q = asking.load(queries, query_step, biases, scratch);
    const Matrix k = asked.load(keys, key_step, biases + width, scratch);
    const Matrix v = asked.load(values, key_step, biases + 2 * width, scratch);
    const Matrix weights = weigh(q, k, causal, scratch);
    if (!of_queries) {
      asking.store(product(weights.transposed(), v, scratch), output, width, nullptr);
      continue;
    }
    float* of_biases = own_row(sums, 3 * width);
    const Matrix given = asking.load(output, width, nullptr, scratch);
    asked.store(product(weights, given, scratch), of_values, key_step, of_biases + 2 * width);
    const Matrix of_scores = product(v, transpose(given, scratch), scratch);
    through_softmax(of_scores, weights, 1 / __builtin_sqrtf(head_width));
    asked.store(product(of_scores, q, scratch), of_keys, key_step, of_biases + width);
    asking.store(product(of_scores.transposed(), k, scratch), of_queries, query_step, of_biases);
  }
}
