#pragma once

#include <cstddef>
#include <memory>

#include "draft/drafter.h"
#include "draft/ngram/ngram_options.h"

namespace cairn {

inline constexpr std::size_t kModTableBytes = std::size_t{16} << 20;

// ngram-mod: one table for all requests, from a key's hash to the token that last followed it. The
// hash covers the salt, so a request finds only what those of its own salt have left.
std::unique_ptr<Drafter> make_mod_drafter(const NgramModOptions& options);

}  // namespace cairn
