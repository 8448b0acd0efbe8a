#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace cairn {

struct Ranked {
  std::size_t index = 0;
  float score = 0;
};

// The `count` highest scores, best first and the lower index on a tie. NaN never ranks.
std::vector<Ranked> highest_scores(std::span<const float> scores, std::size_t count);

// The best one's index, unless its softmax among the `rivals` best is below `least_probability`.
std::optional<std::size_t> confident_choice(std::span<const float> scores, std::size_t rivals,
                                            double least_probability);

// llama.cpp tests --spec-draft-p-min among this many tokens.
inline constexpr std::size_t kDraftRivals = 10;

}  // namespace cairn
