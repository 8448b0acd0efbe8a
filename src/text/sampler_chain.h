#pragma once

#include <llama-cpp.h>

#include <cstddef>

#include "text/sampling_options.h"
#include "text/tokenizer.h"

namespace cairn {

// libllama's stages for `options`, in llama.cpp's order, so that a seed draws as it does there.
// The logit bias and the grammar are not among them. No look-back exceeds `longest_sequence`.
llama_sampler_ptr make_sampler_chain(const Tokenizer& tokenizer, const SamplingOptions& options,
                                     std::size_t longest_sequence);

// How many of the last tokens the chain penalises.
std::size_t penalised_history(const SamplingOptions& options, std::size_t longest_sequence);

// The chain's choice is always a penalised token or one of this many of the highest others.
// 0 when it needs the whole vocabulary.
std::size_t candidates_needed(const SamplingOptions& options);

}  // namespace cairn
