#include "draft/ngram/ngram_index.h"

#include <algorithm>
#include <bit>

#include "draft/ngram/ngram_hash.h"

namespace cairn {
namespace {

constexpr std::size_t kLeastWindow = 1024;
constexpr std::size_t kMostWindow = std::size_t{1} << 20;
// A rare n-gram may share its bucket with a very common one.
constexpr std::size_t kMostVisits = 8 * NgramIndex::kMostPlaces;

std::size_t window_for(std::size_t context) {
  return std::bit_ceil(std::clamp(context, kLeastWindow, kMostWindow));
}

}  // namespace

NgramIndex::NgramIndex(std::size_t key, std::size_t context)
    : key_(key), window_(window_for(context)), links_(bytes(context)) {}

std::size_t NgramIndex::bytes(std::size_t context) {
  return 2 * window_for(context) * sizeof(std::uint32_t);
}

std::uint32_t& NgramIndex::latest(std::uint64_t hash) const {
  return links_.as<std::uint32_t>()[window_ + (hash & (window_ - 1))];
}

std::uint32_t& NgramIndex::earlier(std::size_t place) const {
  return links_.as<std::uint32_t>()[place & (window_ - 1)];
}

void NgramIndex::extend(std::span<const Token> tokens) {
  for_each_ngram(tokens, key_, indexed_, [&](const NgramHash& hash, std::size_t place) {
    earlier(place) = std::exchange(latest(hash.value()), static_cast<std::uint32_t>(place));
  });
  indexed_ = tokens.size();
}

std::vector<std::size_t> NgramIndex::find(std::span<const Token> tokens,
                                          std::span<const Token> ngram) const {
  std::vector<std::size_t> places;
  std::size_t place = latest(NgramHash(ngram).value());
  for (std::size_t visits = 0; visits < kMostVisits && places.size() < kMostPlaces; ++visits) {
    if (place == 0 || indexed_ - place > window_) {
      break;
    }
    if (std::ranges::equal(tokens.subspan(place - key_, key_), ngram)) {
      places.push_back(place);
    }
    place = earlier(place);
  }
  return places;
}

}  // namespace cairn
