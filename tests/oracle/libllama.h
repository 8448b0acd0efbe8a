#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "oracle/logits.h"

namespace cairn {

// llama.cpp's logits on its own CPU kernels, with an F16 cache.
LogitRows libllama_logits(const std::filesystem::path& model, std::span<const Token> tokens);

std::vector<Token> libllama_tokens(const std::filesystem::path& model, std::string_view text);

// How far each engine is from libllama's run of the same weights decoded to F32.
struct Distances {
  double cairn;
  double libllama;
};
Distances distances_from_f32(const std::filesystem::path& model, std::span<const Token> tokens,
                             const CpuOptions& options = {});

}  // namespace cairn
