// A model that translates. Encoding and each step are one call, with little fixed cost.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "integers.hpp"

using Floats = std::vector<float>;

struct Linear {
  Count inputs = 0, outputs = 0;
  // The weights are in one of these two.
  std::vector<PanelRow> panels;
  std::optional<IntegerMatrix> integers;
  Floats bias;

  Linear() = default;
  Linear(Count inputs, Count outputs, Strided weight, const float* bias, bool in_8_bits);
  void operator()(Count threads, Count rows, const float* from, float* to) const;
};

// A layer norm, or nothing without a scale.
struct Norm {
  const float *scale, *shift;
};

enum Kind : Count { ENCODER_ATTENTION, SELF_ATTENTION, SOURCE_ATTENTION, SSRU, RELU, SWISH, GELU };

struct Block {
  Kind kind;
  // `kept` makes what later steps need: keys and values side by side, or an SSRU's two terms.
  Linear kept, first, last;
  Norm before, after;
};

// The encoder or the decoder. Only the decoder has an encoder, a first input and an output.
struct Model {
  Count width, heads;
  float epsilon;
  bool in_8_bits;
  const float* embeddings;
  Norm of_embedded, of_top;
  const Model* encoder;
  const float *first_input, *output_weight;
  Linear output;
  std::vector<Block> blocks;
};

// One row of one step. Entries are numbered as they come, and never move.
struct Entry {
  Count sentence, position, previous, token;
};

class Decoder {
 public:
  const Model& model;
  std::vector<Entry> entries;
  // The last step's result, with a row for each of its entries.
  Floats states;

  // `starts` has the place of each sentence's first source token, and then their count.
  Decoder(const Model& model, std::vector<Count> starts)
      : model(model), starts_(starts), kept_(model.blocks.size()) {}
  void encode(Count threads, const int64_t* tokens, const float* positions);
  void begin(Count sentence) { entries.push_back({sentence, 0, -1, -1}); }
  void extend(Count entry, Count token) {
    entries.push_back({entries[entry].sentence, entries[entry].position + 1, entry, token});
  }
  // Computes the entries that were added since the last step.
  void step(Count threads, const float* positions);

 private:
  void attend(const Block& block, const float* kept, const Entry& entry, float* query);
  void normalize(Norm norm, Floats& rows) const;

  std::vector<Count> starts_;
  // For each block, a row for each entry, or else for each source token.
  std::vector<Floats> kept_;
  Count done_ = 0;
  Floats input_, inner_, branch_, weights_;
  std::vector<const float*> seen_;
};
