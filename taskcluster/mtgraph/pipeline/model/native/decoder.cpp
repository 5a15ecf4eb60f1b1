#include "decoder.hpp"

Linear::Linear(Count inputs, Count outputs, Strided weight, const float* given)
    : inputs(inputs), outputs(outputs), panels(groups_of(PANEL, outputs) * inputs), bias(outputs) {
  for (Count at = 0; at < outputs; at += PANEL)
    pack(weight.from(0, at), inputs, std::min(PANEL, outputs - at), &panels[at / PANEL * inputs]);
  if (given) std::copy_n(given, outputs, bias.data());
}

void Linear::operator()(Count threads, Count rows, const float* from, float* to) const {
  // Few rows take as long as a tile of them, because fetching the weights is what costs.
  const bool is_large = std::max(rows, TILE_ROWS) * inputs * outputs > 1 << 20;
#pragma omp parallel for num_threads(threads) schedule(static) if (threads > 1 && is_large)
  for (Count at = 0; at < outputs; at += PANEL)
    multiply_panel(rows, inputs, std::min(PANEL, outputs - at), {from, inputs, 1},
                   &panels[at / PANEL * inputs], {&bias[at], 0, 1}, to + at, outputs);
}

namespace {

inline float sigmoid(float x) {
  const float small = exponential(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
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
  float* weights = weights_.data();
  for (Count head = 0; head < width; head += head_width, weights += room) {
    float highest = -INFINITY, mass = 0;
    for (Count n = 0; n < count; n++) highest = weights[n] > highest ? weights[n] : highest;
    for (Count at = 0; at < room; at += LANES)
#pragma omp simd
      for (Count n = 0; n < LANES; n++) weights[at + n] = exponential(weights[at + n] - highest);
    for (Count n = 0; n < count; n++) mass += weights[n];
    Count i = head;
    for (; i + LANES <= head + head_width; i += LANES) {
      Lanes sum = {};
      for (Count n = 0; n < count; n++) sum += weights[n] * *(const Lanes*)(seen[n] + width + i);
      *(Lanes*)(query + i) = sum * (1 / mass);
    }
    for (; i < head + head_width; i++) {
      float sum = 0;
      for (Count n = 0; n < count; n++) sum += weights[n] * seen[n][width + i];
      query[i] = sum / mass;
    }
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

extern "C" Model* new_model(Count, Count width, Count heads, float epsilon, const float* embeddings,
                            const float* embedded_scale, const float* embedded_shift,
                            const float* top_scale, const float* top_shift, const Model* encoder,
                            const float* first_input, const float* weight, const float* bias,
                            Count size) {
  return new Model{width, heads, epsilon, embeddings, {embedded_scale, embedded_shift},
                   {top_scale, top_shift}, encoder, first_input, weight,
                   Linear(width, size, {weight, 1, width}, bias), {}};
}

extern "C" void add_block(Count, Model* model, Kind kind, Count inner, const float* kept_weight,
                          const float* kept_bias, const float* first_weight,
                          const float* first_bias, const float* last_weight, const float* last_bias,
                          const float* before_scale, const float* before_shift,
                          const float* after_scale, const float* after_shift) {
  auto linear = [](Count inputs, Count outputs, const float* weight, const float* bias) {
    return weight ? Linear(inputs, outputs, {weight, outputs, 1}, bias) : Linear();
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
