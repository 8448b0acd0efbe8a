#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/arithmetic.h"

namespace cairn {

inline constexpr std::size_t kPageTokens = 128;

// What one attention layer keeps for each token.
struct KvShape {
  std::size_t heads = 0;
  std::size_t head_size = 0;
};

// What a program's ops keep between steps. An op holds an index into one of the lists.
struct StateShape {
  std::vector<KvShape> kv_layers;
  std::vector<std::size_t> recurrent_floats;
};

// One KV head of one layer within a page, as F16 bits.
//
// Keys are stored in tiles of kKeyTileTokens tokens, channel by channel. A vector then holds one
// channel of many tokens, so a score sums its channels in order whatever the number of queries.
// Values are stored token by token, for the same reason.
struct HeadPage {
  static constexpr std::size_t kKeyTileTokens = 32;

  // Value rows are padded to whole vectors.
  static constexpr std::size_t value_stride(std::size_t head_size) {
    return round_up(head_size, 16);
  }
  static constexpr std::size_t bytes(std::size_t head_size) {
    return kPageTokens * (head_size + value_stride(head_size)) * sizeof(std::uint16_t);
  }

  std::uint16_t* key(std::size_t token, std::size_t channel = 0) const {
    const std::size_t lane = token % kKeyTileTokens;
    return data + (token - lane) * head_size + channel * kKeyTileTokens + lane;
  }
  std::uint16_t* value(std::size_t token) const {
    return data + kPageTokens * head_size + token * value_stride(head_size);
  }

  std::uint16_t* data = nullptr;
  std::size_t head_size = 0;
};

// Where everything sits in a page and in a recurrent state: the only home of the cache's byte
// sizes. A page holds kPageTokens tokens of every attention layer. Immutable.
class CacheLayout {
 public:
  explicit CacheLayout(StateShape shape);

  const StateShape& shape() const { return shape_; }
  std::size_t page_bytes() const { return page_bytes_; }
  std::size_t recurrent_bytes() const { return recurrent_bytes_; }
  // What one sequence of `tokens` tokens holds when it shares nothing.
  std::size_t sequence_bytes(std::size_t tokens) const;

  HeadPage head(std::byte* page, std::size_t layer, std::size_t head) const;
  float* recurrent(std::byte* state, std::size_t layer) const;

  // Copies the first `tokens` tokens of a page, leaving the rest of `to` untouched.
  void copy_tokens(std::byte* from, std::byte* to, std::size_t tokens) const;

 private:
  StateShape shape_;
  std::vector<std::size_t> layer_offsets_;
  std::vector<std::size_t> recurrent_offsets_;
  std::size_t page_bytes_ = 0;
  std::size_t recurrent_bytes_ = 0;
};

}  // namespace cairn
