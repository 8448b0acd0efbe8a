#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

constexpr double kLongestContext = 1 << 30;
// Where the cache does not grow, the memory budget does not shorten the context, and a sampler that
// looks back over all of it allocates for every token.
constexpr std::size_t kLongestTrainedContext = std::size_t{1} << 24;

RopeScaling read_scaling(const ModelReader& reader) {
  const std::string name = reader.text("rope.scaling.type", "linear");
  if (name == "none") {
    return RopeScaling::kNone;
  }
  if (name == "linear") {
    return RopeScaling::kLinear;
  }
  if (name == "yarn") {
    return RopeScaling::kYarn;
  }
  fail(ErrorCode::kUnsupported,
       "the model asks for RoPE scaling {:?}; choose none, linear or yarn with --rope-scaling",
       name);
}

// YaRN leaves alone the pairs that turn 32 times or more within the original context, slows those
// that turn at most once by the whole factor, and blends between.
void apply_yarn(Rope& rope, double base, double factor, std::size_t original_context) {
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    const double wavelength = static_cast<double>(original_context) / turns;
    return pairs * std::log(wavelength / (2 * std::numbers::pi)) / std::log(base);
  };
  const double first = std::max(0.0, std::floor(pair_that_turns(32)));
  const double last = std::min(2 * pairs - 1, std::ceil(pair_that_turns(1)));
  for (std::size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double slowed = (static_cast<double>(pair) - first) / std::max(0.001, last - first);
    rope.frequencies[pair] *= std::lerp(1.0, 1 / factor, std::clamp(slowed, 0.0, 1.0));
  }
  rope.magnitude *= 1 + 0.1 * std::log(std::max(factor, 1.0));
}

std::size_t read_channels(const ModelReader& reader, std::string_view key, std::size_t head_size) {
  const std::size_t channels = reader.size(key, head_size);
  check_rope_fits(reader, channels, head_size);
  return channels;
}

std::vector<double> plain_frequencies(double base, std::size_t channels) {
  std::vector<double> frequencies(channels / 2);
  for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
    frequencies[pair] =
        std::pow(base, -static_cast<double>(2 * pair) / static_cast<double>(channels));
  }
  return frequencies;
}

}  // namespace

std::size_t read_trained_context(const ModelReader& reader) {
  return std::min(reader.size("context_length"), kLongestTrainedContext);
}

void check_rope_fits(const ModelReader& reader, std::size_t channels, std::size_t head_size) {
  if (channels % 2 != 0 || channels > head_size) {
    reader.reject(fmt::format("RoPE turns {} channels of a head of {}", channels, head_size));
  }
}

Rope read_window_rope(const ModelReader& reader, Rope::Pairing pairing, std::size_t head_size) {
  const bool has_own = reader.count("rope.dimension_count_swa") > 0;
  const std::size_t channels = read_channels(
      reader, has_own ? "rope.dimension_count_swa" : "rope.dimension_count", head_size);
  return {pairing, plain_frequencies(reader.positive("rope.freq_base_swa", 10000), channels)};
}

RopeSettings read_rope(ModelReader& reader, Rope::Pairing pairing, std::size_t head_size,
                       const RopeOverrides& overrides) {
  const std::size_t channels = read_channels(reader, "rope.dimension_count", head_size);
  const RopeScaling scaling = overrides.scaling ? *overrides.scaling : read_scaling(reader);
  const double base = overrides.base.value_or(reader.positive("rope.freq_base", 10000));
  const double stored_factor =
      reader.positive("rope.scaling.factor", reader.positive("rope.scale_linear", 1));
  const double factor =
      scaling == RopeScaling::kNone ? 1 : overrides.factor.value_or(stored_factor);
  const std::size_t trained = read_trained_context(reader);
  const std::size_t stored_original = reader.count("rope.scaling.original_context_length");
  const std::size_t original =
      overrides.original_context.value_or(stored_original > 0 ? stored_original : trained);

  Rope rope{pairing, plain_frequencies(base, channels),
            reader.positive("rope.scaling.attn_factor", 1)};
  const std::vector<float> divisors = reader.optional_vector("rope_freqs.weight", channels / 2);
  for (std::size_t pair = 0; pair < divisors.size(); ++pair) {
    if (divisors[pair] <= 0) {
      reader.reject("tensor rope_freqs.weight holds a value that is not above 0");
    }
    rope.frequencies[pair] /= divisors[pair];
  }
  if (scaling == RopeScaling::kYarn) {
    apply_yarn(rope, base, factor, original);
  } else {
    for (double& frequency : rope.frequencies) {
      frequency /= factor;
    }
  }

  // A factor in the file is already counted in its context length.
  const double stretched = overrides.factor ? static_cast<double>(original) * factor : 0;
  return {rope, std::max(trained, static_cast<std::size_t>(std::min(stretched, kLongestContext)))};
}

}  // namespace cairn
