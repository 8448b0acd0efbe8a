#pragma once

#include <cstddef>
#include <memory>

#include "draft/drafter.h"
#include "draft/ngram/ngram_options.h"

namespace cairn {

// The n-gram modes that draft from a request's own tokens, and so share nothing.
enum class ContextMode {
  kSimple,  // Copies from the key's latest occurrence.
  kMapK,    // Copies from the occurrence that matches furthest back.
  kMapK4v,  // Copies the commonest of four continuations, if it is twice as common as the rest.
  kCache,   // Takes token by token what mostly followed the last one to four. It has no key.
};

// `context` is the length of sequence to make room for; a longer one forgets its start.
std::unique_ptr<Drafter> make_context_drafter(ContextMode mode, const NgramCopyOptions& options,
                                              std::size_t context);

// What it holds for each running request.
std::size_t context_drafter_bytes(ContextMode mode, const NgramCopyOptions& options,
                                  std::size_t context);

}  // namespace cairn
