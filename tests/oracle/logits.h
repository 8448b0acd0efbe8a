#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "base/token.h"
#include "cpu/cpu_backend.h"
#include "models/registry.h"

namespace cairn {

// One row of logits for each token of a sequence.
using LogitRows = std::vector<std::vector<float>>;

std::vector<Token> random_tokens(std::size_t count, std::size_t vocabulary_size, unsigned seed = 1);

// Runs a new sequence in steps of `step_tokens`.
LogitRows run_tokens(Backend& backend, std::span<const Token> tokens, std::size_t step_tokens = 512,
                     const CacheSettings& cache = {});

LogitRows cairn_logits(const std::filesystem::path& model, std::span<const Token> tokens,
                       const CpuOptions& options = {}, const RopeOverrides& rope = {});

// The mean KL divergence of `other` from `truth`, in nats.
double mean_divergence(const LogitRows& truth, const LogitRows& other);

}  // namespace cairn
