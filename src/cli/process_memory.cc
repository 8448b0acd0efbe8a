#include "cli/process_memory.h"

#include <llama.h>
#include <spdlog/spdlog.h>

#include <string>
#include <string_view>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/process.h"
#include "text/grammar/token_trie.h"

namespace cairn {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::string_view kTokensKey = "tokenizer.ggml.tokens";

// Each text is held several times over, in lists and hash tables.
std::size_t table_bytes(const Metadata& metadata, std::string_view key, std::size_t entry_bytes) {
  constexpr std::size_t kCopies = 4;
  std::size_t bytes = 0;
  if (metadata.contains(key)) {
    for (const std::string& text : metadata.texts(key)) {
      bytes += entry_bytes + kCopies * text.size();
    }
  }
  return bytes;
}

// The first request with a grammar builds it, and it stays.
std::size_t trie_bytes(const Metadata& metadata) {
  std::size_t bytes = 0;
  if (metadata.contains(kTokensKey)) {
    for (const std::string& text : metadata.texts(kTokensKey)) {
      bytes += TokenTrie::most_bytes(text.size());
    }
  }
  return bytes;
}

}  // namespace

std::size_t vocabulary_bytes(const Metadata& metadata) {
  return table_bytes(metadata, kTokensKey, 176) + trie_bytes(metadata) +
         table_bytes(metadata, "tokenizer.ggml.merges", 144);
}

std::size_t request_bytes(std::size_t vocabulary_size) {
  // Without top-k a sampler lists every token, and top-p keeps a sorted copy of the list.
  return 2 * vocabulary_size * sizeof(llama_token_data) + 64 * kKiB;
}

std::size_t process_bytes(std::size_t threads) {
  return 30 * kMiB + threads * 256 * kKiB;
}

void lock_mapped_memory() {
  if (!lock_current_mappings()) {
    spdlog::warn("--mlock: cannot lock the model in memory ({}); lift the limit with ulimit -l",
                 last_system_error());
  }
}

void shed_idle_memory(const ModelFile& file) {
  const MappedFile* released = nullptr;
  for (const Tensor& tensor : file.tensors()) {
    if (tensor.file != released) {
      released = tensor.file;
      released->release(released->bytes());
    }
  }
  share_heaps();
  keep_heaps_small();
  return_freed_memory();
}

}  // namespace cairn
