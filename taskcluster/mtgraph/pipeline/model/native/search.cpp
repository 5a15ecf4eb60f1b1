// Beam search for one model, by the rules of search.py. Only hypotheses that go on are computed.
#include "decoder.hpp"

namespace {

// The logits of about so many rows are made at a time, and stay in the processor's cache.
constexpr Count CHUNK_ROWS = 48, STRETCH = 64;

// Lists end to end, and where each begins.
struct Lists {
  const int64_t *values, *starts;

  Count size(Count list) const { return starts[list + 1] - starts[list]; }
  const int64_t* operator[](Count list) const { return values + starts[list]; }
};

struct Extension {
  float score;
  Count entry, token;
};

// The best extensions of one sentence, in order.
struct Beam {
  size_t places;
  std::vector<Extension> best;

  float lowest() const { return best.size() < places ? -INFINITY : best.back().score; }
  void offer(const Extension offered) {
    if (!(offered.score > lowest())) return;
    if (best.size() == places) best.pop_back();
    auto is_worse = [&](const Extension& other) { return other.score < offered.score; };
    best.insert(std::find_if(best.begin(), best.end(), is_worse), offered);
  }
};

struct Search {
  Decoder& decoder;
  Count beam_size, end;
  const int64_t* last_steps;
  const bool* is_suppressed;
  Lists starts, allowed;
  // The results: `beam_size` rows for each sentence, of which it fills those that it finishes.
  Count longest;
  int64_t *tokens, *lengths;
  float* totals;

  std::vector<Count> finished;
  // The score of each entry that the next step computes.
  Floats scores = {}, logits = {}, maxima = {};
  Count steps = 0;

  void step(Count threads, const float* positions);
  Count make_narrow_logits(Count sentence, const float* states, Count rows);
  void extend(Count entry, float score, const float* row, Beam& beam);
  void finish(Count sentence, const Extension& last);
};

void Search::step(Count threads, const float* positions) {
  const Count rows = scores.size(), first = decoder.entries.size() - rows;
  const Count width = decoder.model.width, size = decoder.model.output.outputs;
  decoder.step(threads, positions);
  Floats next;
  for (Count row = 0, made = 0, chunk = 0; row < rows;) {
    const Count sentence = decoder.entries[first + row].sentence;
    Count count = 1;
    while (row + count < rows && decoder.entries[first + row + count].sentence == sentence) count++;
    const float* states = &decoder.states[row * width];
    const Count narrow = allowed.values ? make_narrow_logits(sentence, states, count) : 0;
    Beam beam{size_t(beam_size - finished[sentence]), {}};
    for (Count n = 0; n < count; n++, row++) {
      if (!narrow && row == made) {
        chunk = row, made = std::min(rows, row + CHUNK_ROWS);
        logits.resize(CHUNK_ROWS * size);
        decoder.model.output(threads, made - chunk, states + n * width, logits.data());
      }
      extend(first + row, scores[row], &logits[narrow ? n * narrow : (row - chunk) * size], beam);
    }
    for (const Extension& each : beam.best) {
      if (each.token == end || steps >= last_steps[sentence]) {
        finish(sentence, each);
      } else {
        decoder.extend(each.entry, each.token);
        next.push_back(each.score);
      }
    }
  }
  scores.swap(next);
  steps++;
}

// Gives the step from one row to the next.
Count Search::make_narrow_logits(Count sentence, const float* states, Count rows) {
  const Model& model = decoder.model;
  const Count size = allowed.size(sentence), width = model.width, room = groups_of(4, size) * 4;
  const std::optional<IntegerMatrix>& integers = model.output.integers;
  const ByteLines bytes = integers ? input_bytes(rows, width, states) : ByteLines();
  logits.resize(std::max<Count>(logits.size(), rows * room));
  for (Count column = 0; column < size; column += 4) {
    int64_t four[4];
    for (Count n = 0; n < 4; n++) four[n] = allowed[sentence][std::min(size - 1, column + n)];
    const Four bias = picked(model.output.bias.data(), four);
    if (integers) {
      integers->multiply_four(bytes, four, bias, &logits[column], room);
      continue;
    }
    const float* weights[4];
    for (Count n = 0; n < 4; n++) {
      const Count later = allowed[sentence][std::min(size - 1, column + n + 8)];
      prefetch(model.output_weight + later * width, width);
      weights[n] = model.output_weight + four[n] * width;
    }
    for (Count row = 0; row < rows; row++)
      *(Four*)&logits[row * room + column] = dots(states + row * width, weights, 0, width) + bias;
  }
  return room;
}

void Search::extend(Count entry, float score, const float* row, Beam& beam) {
  const Count sentence = decoder.entries[entry].sentence;
  const int64_t* listed = allowed.values ? allowed[sentence] : nullptr;
  const Count size = listed ? allowed.size(sentence) : decoder.model.output.outputs;
  maxima.clear();
  for (Count at = 0; at < size; at += STRETCH) {
    float highest = -INFINITY;
#pragma omp simd reduction(max : highest)
    for (Count i = at; i < std::min(size, at + STRETCH); i++)
      highest = row[i] > highest ? row[i] : highest;
    maxima.push_back(highest);
  }
  const float highest = *std::max_element(maxima.begin(), maxima.end());
  float mass = 0;
#pragma omp simd reduction(+ : mass)
  for (Count i = 0; i < size; i++) mass += exponential(row[i] - highest);
  const float spread = std::log(mass);
  auto total = [=](float logit) { return logit - highest - spread + score; };
  const Count forced = steps < starts.size(sentence) ? starts[sentence][steps] : -1;
  for (Count at = 0; at < size; at += STRETCH) {
    if (!(total(maxima[at / STRETCH]) > beam.lowest())) continue;
    for (Count i = at; i < std::min(size, at + STRETCH); i++) {
      const Count token = listed ? listed[i] : i;
      if (forced < 0 ? !is_suppressed[token] : token == forced)
        beam.offer({total(row[i]), entry, token});
    }
  }
}

void Search::finish(Count sentence, const Extension& last) {
  const Count place = sentence * beam_size + finished[sentence]++;
  totals[place] = last.score, lengths[place] = steps + 1;
  int64_t* own = tokens + place * longest;
  own[steps] = last.token;
  for (Count n = steps - 1, entry = last.entry; n >= 0; n--) {
    own[n] = decoder.entries[entry].token;
    entry = decoder.entries[entry].previous;
  }
}

}  // namespace

// It borrows all that it is given. `allowed` is null without a shortlist.
extern "C" void* new_search(Count, Decoder* decoder, Count sentences, Count beam_size, Count end,
                            const int64_t* last_steps, const bool* is_suppressed,
                            const int64_t* starts, const int64_t* start_places,
                            const int64_t* allowed, const int64_t* allowed_places, Count longest,
                            int64_t* tokens, int64_t* lengths, float* totals) {
  for (Count sentence = 0; sentence < sentences; sentence++) decoder->begin(sentence);
  return new Search{*decoder, beam_size, end, last_steps, is_suppressed, {starts, start_places},
                    {allowed, allowed_places}, longest, tokens, lengths, totals,
                    std::vector<Count>(sentences), Floats(sentences)};
}

// Takes steps for about so long, and tells whether any are left.
extern "C" Count search_on(Count threads, void* given, const float* positions, float seconds) {
  Search& search = *(Search*)given;
  const double deadline = omp_get_wtime() + seconds;
  do {
    search.step(threads, positions);
  } while (!search.scores.empty() && omp_get_wtime() < deadline);
  return !search.scores.empty();
}

extern "C" void delete_search(void* search) { delete (Search*)search; }
