#pragma once

#include <cstddef>
#include <optional>

#include "models/residual_streams.h"

namespace cairn {

// The layer before which embeddings of hashed n-grams join the streams, if there is one.
std::optional<std::size_t> read_ngram_layer(const ModelReader& reader);

void add_ngram_embedding(Recorder& recorder, ResidualStreams& streams, std::size_t layer);

}  // namespace cairn
