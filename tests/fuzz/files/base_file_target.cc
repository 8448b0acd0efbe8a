// A file of base log-probabilities: every row is compared with the same logits.

#include <cmath>
#include <numeric>

#include "fuzz/files/file_targets.h"
#include "fuzz/files/scratch.h"
#include "quality/base_file.h"

namespace cairn::fuzz {
namespace {

// Odd, so that rows are padded, and longer than a vector.
constexpr std::size_t kBaseVocabulary = 19;

std::vector<float> rising_logits(float slope) {
  std::vector<float> logits(kBaseVocabulary);
  for (std::size_t token = 0; token < logits.size(); ++token) {
    logits[token] = slope * static_cast<float>(token);
  }
  return logits;
}

void run_base_file(std::string_view input) {
  const BaseReader reader(put_file(scratch_path("input.kld"), input), kBaseVocabulary);
  const Corpus& corpus = reader.corpus();
  const std::vector<float> logits = rising_logits(0.25F);
  const LogitRange range = measure_logits(logits);
  std::vector<std::uint16_t> row(base_row_words(kBaseVocabulary));
  for (std::size_t index = 0; index < corpus.scored(); ++index) {
    const std::size_t position = corpus.first_scored() + index % corpus.scored_per_chunk();
    const Token truth = corpus.chunk(index / corpus.scored_per_chunk())[position + 1];
    const BaseComparison found = reader.compare(index, logits, range, truth, row);
    ensure(std::isfinite(found.base_loss) && std::isfinite(found.divergence),
           "a row that is accepted gives finite figures");
  }
}

std::string base_file_seed(std::size_t context, std::size_t chunks, float slope) {
  Corpus corpus{context, std::vector<Token>(context * chunks)};
  std::iota(corpus.tokens.begin(), corpus.tokens.end(), 0);
  const std::vector<float> logits = rising_logits(slope);
  std::vector<std::uint16_t> row(base_row_words(kBaseVocabulary));
  encode_base_row(logits, measure_logits(logits), row);
  const auto path = scratch_path("seed.kld");
  BaseWriter writer(path, corpus, kBaseVocabulary);
  for (std::size_t index = 0; index < corpus.scored(); ++index) {
    writer.append(row);
  }
  writer.commit();
  return file_bytes(path);
}

std::vector<std::string> base_file_seeds() {
  return {base_file_seed(3, 1, 0), base_file_seed(3, 1, -50), base_file_seed(6, 2, 0.5F)};
}

}  // namespace

Target base_file_target() {
  return {.name = "base-file", .run = run_base_file, .seeds = base_file_seeds, .max_bytes = 1024};
}

}  // namespace cairn::fuzz
