#include "cpu/expert_ranking.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

namespace cairn {
namespace {

constexpr double kHalfLifeTokens = 256;
// A step of up to this many rows is taken for decoding, with drafts or for several requests.
constexpr double kDecodingRows = 16;

double tokens_worth(std::size_t rows) {
  return std::min(1.0, kDecodingRows / static_cast<double>(rows));
}

}  // namespace

ExpertRanking::ExpertRanking(std::size_t experts, std::size_t layers)
    : layers_(layers),
      entries_(experts, {-std::numeric_limits<double>::infinity(), Place::kOnDisk}) {
  for (std::size_t expert = 0; expert < experts; ++expert) {
    ranks_[static_cast<std::size_t>(Place::kOnDisk)].emplace(heat(expert), expert);
  }
}

std::optional<std::size_t> ExpertRanking::coldest_kept() const {
  const Ranks& kept = ranks_of(Place::kKept);
  return kept.empty() ? std::nullopt : std::optional(kept.begin()->second);
}

double ExpertRanking::heat_on_disk(std::size_t rank) const {
  const Ranks& absent = ranks_of(Place::kOnDisk);
  if (absent.empty()) {
    return std::numeric_limits<double>::infinity();
  }
  return std::prev(absent.end(), static_cast<std::ptrdiff_t>(std::min(rank, absent.size())))->first;
}

void ExpertRanking::replace(std::size_t expert, Entry entry) {
  auto node = ranks_[static_cast<std::size_t>(place(expert))].extract({heat(expert), expert});
  node.value().first = entry.heat;
  ranks_[static_cast<std::size_t>(entry.place)].insert(std::move(node));
  entries_[expert] = entry;
}

void ExpertRanking::move(std::size_t expert, Place place) {
  replace(expert, {heat(expert), place});
}

void ExpertRanking::age(std::size_t rows) {
  now_ += tokens_worth(rows) / (kHalfLifeTokens * static_cast<double>(layers_));
}

void ExpertRanking::count_use(std::size_t expert, std::size_t visits, std::size_t rows) {
  const double added = tokens_worth(rows) * static_cast<double>(visits) / static_cast<double>(rows);
  replace(expert, {now_ + std::log2(std::exp2(heat(expert) - now_) + added), place(expert)});
}

}  // namespace cairn
