// Writes FOLDER/SEED.gguf for each seed from FIRST on: a sample model or drafter with one to three
// changes, or a model of odd sizes. For each it prints the seed, what it was made from and, for a
// drafter, the path of its target.

#include <cstdio>
#include <exception>
#include <string>

#include "fuzz/files/model_damage.h"
#include "fuzz/files/sample_models.h"
#include "fuzz/files/scratch.h"

namespace cairn::fuzz {
namespace {

struct Sample {
  std::string name;
  std::string bytes;
  std::string target;
};

std::vector<Sample> make_samples(const std::filesystem::path& folder) {
  std::vector<Sample> samples;
  for (const char* architecture : kSampleArchitectures) {
    for (const char* vocabulary : kSampleVocabularies) {
      samples.push_back({fmt::format("{}/{}", architecture, vocabulary),
                         gguf_bytes(sample_model(sample_recipe(architecture), vocabulary)), ""});
    }
  }
  for (const SampleDrafter& drafter : kSampleDrafters) {
    const auto target = folder / fmt::format("{}.gguf", drafter.target);
    sample_model(sample_recipe(drafter.target)).write(target);
    samples.push_back({drafter.shape, gguf_bytes(sample_drafter(drafter)), target});
  }
  return samples;
}

Sample damaged(Sample sample, Dice& dice) {
  const std::string sound = sample.bytes;
  for (int left = dice.one_of({1, 1, 2, 3}); left > 0 || sample.bytes == sound; --left) {
    sample.bytes = damage_model(sample.bytes, dice);
  }
  return sample;
}

void write_damaged(const std::filesystem::path& folder, std::uint32_t first, std::uint32_t count) {
  const std::vector<Sample> samples = make_samples(folder);
  for (std::uint32_t seed = first; seed < first + count; ++seed) {
    Dice dice(seed);
    const Sample sample = dice.one_in(8)
                              ? Sample{"odd-sizes", gguf_bytes(sample_model(odd_recipe(dice))), ""}
                              : damaged(dice.element(samples), dice);
    put_file(folder / fmt::format("{}.gguf", seed), sample.bytes);
    fmt::print("{}\t{}\t{}\n", seed, sample.name, sample.target);
  }
}

}  // namespace
}  // namespace cairn::fuzz

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: damage_models FOLDER FIRST COUNT\n", stderr);
    return 2;
  }
  try {
    cairn::fuzz::write_damaged(argv[1], std::stoul(argv[2]), std::stoul(argv[3]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
