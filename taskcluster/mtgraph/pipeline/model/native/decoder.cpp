#include "decoder.hpp"

Linear::Linear(Count inputs, Count outputs, Strided weight, const float* given, bool in_8_bits)
    : inputs(inputs), outputs(outputs), bias(groups_of(PANEL, outputs) * PANEL) {
  if (given) std::copy_n(given, outputs, bias.data());
  if (in_8_bits) {
    integers.emplace(inputs, outputs, weight);
    return;
  }
  panels.resize(groups_of(PANEL, outputs) * inputs);
  for (Count at = 0; at < outputs; at += PANEL)
    pack(weight.from(0, at), inputs, std::min(PANEL, outputs - at), &panels[at / PANEL * inputs]);
}

void Linear::operator()(Count threads, Count rows, const float* from, float* to) const {
  // Few rows take as long as a tile of them, because fetching the weights is what costs.
  const bool is_large = std::max(rows, TILE_ROWS) * inputs * outputs > 1 << 20;
  const ByteLines bytes = integers ? input_bytes(rows, inputs, from) : ByteLines();
#pragma omp parallel for num_threads(threads) schedule(static) if (threads > 1 && is_large)
  for (Count at = 0; at < outputs; at += PANEL) {
    const Count width = std::min(PANEL, outputs - at);
    if (integers)
      integers->multiply_panel(bytes, 0, at, width, &bias[at], to + at, outputs);
    else
      multiply_panel(rows, inputs, width, {from, inputs, 1}, &panels[at / PANEL * inputs],
                     {&bias[at], 0, 1}, to + at, outputs);
  }
}

namespace {

inline float sigmoid(float x) {
  const float small = exponential(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

// `room` is whole vectors, and past `count` the values are overwritten.
inline void softmax(float* values, Count count, Count room) {
  Lanes highest = Lanes{} + values[0], mass = {}, places;
  for (Count n = 0; n < LANES; n++) places[n] = n;
  Lanes *vectors = (Lanes*)values, *end = (Lanes*)(values + room);
  for (Lanes* each = vectors; each < end; each++, places += float(LANES)) {
    *each = places < float(count) ? *each : -INFINITY;
    highest = *each > highest ? *each : highest;
  }
  const float top = across(highest, [](Four a, Four b) { return a > b ? a : b; });
  for (Lanes* each = vectors; each < end; mass += *each++)
#pragma omp simd
    for (Count n = 0; n < LANES; n++) ((float*)each)[n] = exponential(((float*)each)[n] - top);
  const float inverse = 1 / across(mass, std::plus());
  for (Lanes* each = vectors; each < end; each++) *each *= inverse;
}

void activate(Kind kind, Floats& values) {
  if (kind == RELU)
    for (float& x : values) x = x < 0 ? 0 : x;
  else if (kind == SWISH)
    for (float& x : values) x *= sigmoid(x);
  else
    for (float& x : values) x *= (1 + std::erf(x * float(M_SQRT1_2))) / 2;
}

}  // namespace

// The encoder takes one step, with all the tokens.
void Decoder::encode(Count threads, const int64_t* tokens, const float* positions) {
  Decoder encoder(*model.encoder, starts_);
  for (size_t sentence = 0; sentence + 1 < starts_.size(); sentence++)
    for (Count n = starts_[sentence]; n < starts_[sentence + 1]; n++)
      encoder.entries.push_back({Count(sentence), n - starts_[sentence], -1, tokens[n]});
  encoder.step(threads, positions);
  for (size_t number = 0; number < model.blocks.size(); number++) {
    if (model.blocks[number].kind != SOURCE_ATTENTION) continue;
    kept_[number].resize(2 * encoder.states.size());
    model.blocks[number].kept(threads, starts_.back(), encoder.states.data(), kept_[number].data());
  }
}

void Decoder::step(Count threads, const float* positions) {
  const Count width = model.width, rows = entries.size() - done_;
  const Entry* added = &entries[done_];
  states.resize(rows * width);
  branch_.resize(rows * width);
  for (Count row = 0; row < rows; row++) {
    const Count token = added[row].token;
    const float* vector = token < 0 ? model.first_input : model.embeddings + token * width;
    const float* position = positions + added[row].position * width;
    const float gain = token < 0 ? 1 : std::sqrt(width);
    for (Count i = 0; i < width; i++) states[row * width + i] = vector[i] * gain + position[i];
  }
  normalize(model.of_embedded, states);
  for (size_t number = 0; number < model.blocks.size(); number++) {
    const Block& block = model.blocks[number];
    Floats& kept = kept_[number];
    if (block.before.scale) normalize(block.before, input_ = states);
    const float* input = block.before.scale ? input_.data() : states.data();
    if (block.kept.outputs && block.kind != SOURCE_ATTENTION) {
      kept.resize(entries.size() * 2 * width);
      block.kept(threads, rows, input, &kept[done_ * 2 * width]);
    }
    if (block.kind == SSRU) {
      for (Count row = 0; row < rows; row++) {
        float *gates = &kept[(done_ + row) * 2 * width], *cells = gates + width;
        const Count previous = added[row].previous;
        const float* before = previous < 0 ? nullptr : &kept[previous * 2 * width + width];
#pragma omp simd
        for (Count i = 0; i < width; i++) {
          const float gate = sigmoid(gates[i]);
          cells[i] = (1 - gate) * cells[i] + (before ? gate * before[i] : 0);
          branch_[row * width + i] = cells[i] < 0 ? 0 : cells[i];
        }
      }
    } else {
      inner_.resize(rows * block.first.outputs);
      block.first(threads, rows, input, inner_.data());
      if (block.kind >= RELU)
        activate(block.kind, inner_);
      else
        for (Count row = 0; row < rows; row++)
          attend(block, kept.data(), added[row], &inner_[row * width]);
      block.last(threads, rows, inner_.data(), branch_.data());
    }
    for (Count i = 0; i < rows * width; i++) states[i] += branch_[i];
    normalize(block.after, states);
  }
  normalize(model.of_top, states);
  done_ += rows;
}

// The query becomes the attended row.
void Decoder::attend(const Block& block, const float* kept, const Entry& entry, float* query) {
  const Count width = model.width, head_width = width / model.heads;
  seen_.clear();
  if (block.kind != SELF_ATTENTION)
    for (Count n = starts_[entry.sentence]; n < starts_[entry.sentence + 1]; n++)
      seen_.push_back(kept + n * 2 * width);
  else
    for (Count n = &entry - entries.data(); n >= 0; n = entries[n].previous)
      seen_.push_back(kept + n * 2 * width);
  const Count count = seen_.size(), room = groups_of(LANES, count) * LANES;
  if (block.kind != ENCODER_ATTENTION)
    for (const float* each : seen_) prefetch(each, 2 * width);
  seen_.resize(room, seen_[0]);
  weights_.resize(room * model.heads);
  const float scale = 1 / std::sqrt(head_width), *const* seen = seen_.data();
  for (Count n = 0; n < count; n += 4)
    for (Count head = 0; head < model.heads; head++)
      *(Four*)&weights_[head * room + n] =
          scale * dots(query, seen + n, head * head_width, (head + 1) * head_width);
  for (Count head = 0; head < model.heads; head++) softmax(&weights_[head * room], count, room);
  auto weights_of = [&](Count column) { return &weights_[column / head_width * room]; };
  if (head_width % LANES) {
    std::fill_n(query, width, 0);
    for (Count head = 0; head < width; head += head_width)
      for (Count n = 0; n < count; n++)
        for (Count i = head; i < head + head_width; i++)
          query[i] += weights_of(head)[n] * seen[n][width + i];
    return;
  }
  // Four sums at a time, because each addition waits for the one before it.
  for (Count first = 0; first < width; first += 4 * LANES) {
    Count at[4];
    const float* weights[4];
    for (Count j = 0; j < 4; j++)
      weights[j] = weights_of(at[j] = std::min(first + j * LANES, width - LANES));
    Lanes sums[4] = {};
    for (Count n = 0; n < count; n++)
      for (Count j = 0; j < 4; j++)
        sums[j] += weights[j][n] * *(const Lanes*)(seen[n] + width + at[j]);
    for (Count j = 0; j < 4; j++) *(Lanes*)(query + at[j]) = sums[j];
  }
}

void Decoder::normalize(const Norm norm, Floats& rows) const {
  const Count width = model.width;
  for (float* row = rows.data(); norm.scale && row < rows.data() + rows.size(); row += width) {
    float total = 0, squares = 0;
#pragma omp simd reduction(+ : total)
    for (Count i = 0; i < width; i++) total += row[i];
    const float mean = total / width;
#pragma omp simd reduction(+ : squares)
    for (Count i = 0; i < width; i++) squares += (row[i] - mean) * (row[i] - mean);
    const float inverse = 1 / std::sqrt(squares / width + model.epsilon);
#pragma omp simd
    for (Count i = 0; i < width; i++)
      row[i] = (row[i] - mean) * inverse * norm.scale[i] + norm.shift[i];
  }
}

// What Python calls. A model copies its matrices, and borrows the embeddings and the norms.

extern "C" Model* new_model(Count, Count width, Count heads, float epsilon, Count in_8_bits,
                            const float* embeddings, const float* embedded_scale,
                            const float* embedded_shift, const float* top_scale,
                            const float* top_shift, const Model* encoder, const float* first_input,
                            const float* weight, const float* bias, Count size) {
  return new Model{width, heads, epsilon, bool(in_8_bits), embeddings, {embedded_scale, embedded_shift},
                   {top_scale, top_shift}, encoder, first_input, weight,
                   Linear(width, size, {weight, 1, width}, bias, in_8_bits), {}};
}

extern "C" void add_block(Count, Model* model, Kind kind, Count inner, const float* kept_weight,
                          const float* kept_bias, const float* first_weight,
                          const float* first_bias, const float* last_weight, const float* last_bias,
                          const float* before_scale, const float* before_shift,
                          const float* after_scale, const float* after_shift) {
  auto linear = [=](Count inputs, Count outputs, const float* weight, const float* bias) {
    if (!weight) return Linear();
    return Linear(inputs, outputs, {weight, outputs, 1}, bias, model->in_8_bits);
  };
  const Count width = model->width;
  model->blocks.push_back({kind, linear(width, 2 * width, kept_weight, kept_bias),
                           linear(width, inner, first_weight, first_bias),
                           linear(inner, width, last_weight, last_bias),
                           {before_scale, before_shift}, {after_scale, after_shift}});
}

extern "C" void delete_model(Model* model) { delete model; }

extern "C" Decoder* new_decoder(Count threads, const Model* model, Count sentences,
                                const int64_t* starts, const int64_t* tokens,
                                const float* positions) {
  Decoder* decoder = new Decoder(*model, {starts, starts + sentences + 1});
  decoder->encode(threads, tokens, positions);
  return decoder;
}

// Each row extends an entry by a token. Without tokens, each begins the sentence of its number.
extern "C" void decode_step(Count threads, Decoder* decoder, Count rows, const int64_t* previous,
                            const int64_t* tokens, const float* positions, float* logits) {
  for (Count row = 0; row < rows; row++)
    tokens ? decoder->extend(previous[row], tokens[row]) : decoder->begin(row);
  decoder->step(threads, positions);
  decoder->model.output(threads, rows, decoder->states.data(), logits);
}

extern "C" void delete_decoder(Decoder* decoder) { delete decoder; }
