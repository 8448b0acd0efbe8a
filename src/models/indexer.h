#pragma once

#include <cstddef>

#include "models/recorder.h"

// What chooses the blocks of tokens that sparse attention reads.
namespace cairn {

// Where one indexer keeps its state.
struct IndexerState {
  IndexShape shape;
  std::size_t index_layer = 0;
  std::size_t recurrent_layer = 0;  // The keys of the last tokens, for a block's mean.
};

// The tokens in a block.
std::size_t read_block_tokens(const ModelReader& reader);

// Adds a new indexer's state to the recorder's program.
IndexerState add_indexer_state(Recorder& recorder, bool drafts = false);

// Only keeps the keys of `input`, for a later side.
void add_index_keys(Recorder& recorder, std::size_t layer, Value input, const IndexerState& state,
                    std::size_t rope);
// Keeps them and selects blocks, to which it confines `attention`.
void add_indexer(Recorder& recorder, std::size_t layer, Value input, const IndexerState& state,
                 op::Attention& attention);

}  // namespace cairn
