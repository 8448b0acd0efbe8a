#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/token.h"

namespace cairn {

// Finds where a run of `key` tokens has occurred in one growing sequence. A place is the index of
// the token that followed it. Its memory is fixed, and it forgets all but the newest places that
// `context` or its own limit of about a million allows.
class NgramIndex {
 public:
  // A lookup returns no more, which bounds its time.
  static constexpr std::size_t kMostPlaces = 32;

  NgramIndex(std::size_t key, std::size_t context);

  static std::size_t bytes(std::size_t context);
  std::size_t key() const { return key_; }

  // `tokens` must continue those of the last call.
  void extend(std::span<const Token> tokens);
  // The places in `tokens`, as last extended, that follow `ngram`, the latest first.
  std::vector<std::size_t> find(std::span<const Token> tokens, std::span<const Token> ngram) const;

 private:
  std::uint32_t& latest(std::uint64_t hash) const;
  std::uint32_t& earlier(std::size_t place) const;

  std::size_t key_;
  std::size_t window_;  // A power of two.
  std::size_t indexed_ = 0;
  // A ring with the previous place of each place's bucket, and then each bucket's latest place. No
  // place is 0, which stands for none.
  Buffer links_;
};

}  // namespace cairn
