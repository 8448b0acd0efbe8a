#pragma once

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "prefix/disk/state_bytes.h"
#include "prefix/state_store.h"

// States whose bytes are a function of their tokens, as a model's are, and ways to spoil files.

namespace cairn {

inline std::vector<Token> counting_tokens(std::size_t count, Token step = 1) {
  std::vector<Token> tokens(count);
  for (std::size_t index = 0; index < count; ++index) {
    tokens[index] = static_cast<Token>(index + 1) * step % 251;
  }
  return tokens;
}

inline AllocateState allocator_of(PagePool& pool) {
  return [&pool](std::span<const Token> tokens, const SequenceState& relative) {
    return SequenceState::allocate(pool, tokens, relative);
  };
}

inline SequenceState made_up_state(PagePool& pool, std::span<const Token> tokens) {
  SequenceState state = SequenceState::allocate(pool, tokens, {});
  for (const HeldPage& page : held_pages(state)) {
    const Token last = tokens[page.index * kPageTokens + page.tokens - 1];
    std::memset(page.memory->data(), last + static_cast<int>(page.kind.index()),
                page.memory->size());
  }
  if (state.recurrent()) {
    std::memset(state.recurrent()->data(), tokens.back(), state.recurrent()->size());
  }
  return state;
}

// All of a state that a model may read.
inline std::string contents_of(const CacheLayout& layout, const SequenceState& state) {
  std::string contents(bytes_of(state.tokens()));
  for (const HeldPage& page : held_pages(state)) {
    contents += clean_copy(layout, page);
  }
  const std::vector<std::size_t>& floats = layout.shape().recurrent_floats;
  for (std::size_t layer = 0; layer < floats.size(); ++layer) {
    contents +=
        bytes_of<float>({layout.recurrent(state.recurrent()->data(), layer), floats[layer]});
  }
  return contents;
}

inline std::string read_whole(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

inline void write_whole(const std::filesystem::path& path, const std::string& bytes) {
  std::filesystem::remove(path);  // Some file systems flush a file that is overwritten.
  std::ofstream(path, std::ios::binary) << bytes;
}

inline void flip_bit(const std::filesystem::path& path, std::size_t byte) {
  std::string bytes = read_whole(path);
  bytes.at(byte) = static_cast<char>(bytes.at(byte) ^ 1 << byte % 8);
  write_whole(path, bytes);
}

}  // namespace cairn
