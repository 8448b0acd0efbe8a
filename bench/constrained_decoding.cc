// Times decoding under JSON Schemas against free decoding, in turns, through the engine.
//
// The model's own vocabulary is replaced by a generated one of the same size, whose words are
// about as long and as varied as a trained one's, because a mask's cost depends on that.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <set>

#include "cli/flags.h"
#include "cli/loaded_model.h"
#include "text/grammar/token_trie.h"

namespace cairn {
namespace {

constexpr std::size_t kRounds = 5;
constexpr std::size_t kTokensPerRound = 128;

constexpr std::pair<const char*, const char*> kSchemas[] = {
    {"Records of short fields", R"({"minItems": 1000, "items": {"properties": {
       "name": {"maxLength": 24}, "age": {"type": "integer", "minimum": 0, "maximum": 150},
       "born": {"format": "date"}, "role": {"enum": ["admin", "editor", "guest"]},
       "tags": {"items": {"maxLength": 12}, "maxItems": 3}},
       "required": ["name", "age", "born", "role", "tags"]}})"},
    {"Huge nested bounds", R"({"minItems": 1000, "maxItems": 100000,
       "items": {"minItems": 1, "maxItems": 100000, "items": {"maxLength": 524288}}})"},
    {"Counted patterns", R"({"minItems": 1000, "items": {"pattern": "^[a-z ]{5,60}$"}})"},
    {"Numbers", R"({"minItems": 1000, "items": {"minimum": -90, "maximum": 90}})"},
};

// Byte-level BPE spells a printable byte as itself, and numbers the others from U+0100.
std::string spelled(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    const unsigned point = byte <= 0x20                   ? 0x100 + byte
                           : byte >= 0x7F && byte <= 0xA0 ? 0x121 + byte - 0x7F
                           : byte == 0xAD                 ? 0x143
                                                          : byte;
    if (point >= 0x80) {
      text += static_cast<char>(0xC0 | point >> 6);
    }
    text += static_cast<char>(point < 0x80 ? point : 0x80 | (point & 0x3F));
  }
  return text;
}

// Six in ten are Latin words, three are of other scripts, and the rest punctuation and blanks.
std::string random_word(std::mt19937& random) {
  std::string word = random() % 2 == 0 ? " " : "";
  const auto add = [&](std::string_view letters, std::size_t count) {
    std::generate_n(std::back_inserter(word), count,
                    [&] { return letters[random() % letters.size()]; });
  };
  const auto kind = random() % 100;
  if (kind < 62) {
    add("abcdefghilmnoprstuwABCDEFGMPRST_.", 1);
    add("eeeetttaaaooiinnssrrhldcumfpgwybvk", 1 + random() % 6 + random() % 6);
  } else if (kind < 93) {
    for (auto count = 1 + random() % 3; count > 0; --count) {
      add("\xE4\xE5\xE6\xE7\xE8\xE9", 1);
      word += static_cast<char>(0x80 + random() % 64);
      word += static_cast<char>(0x80 + random() % 64);
    }
  } else if (kind < 99) {
    add("\"\\'()[]{},.:;=<>/*-\n", 1 + random() % 5);
  } else {
    add(random() % 2 == 0 ? " " : "-=*\t", 1 + random() % 100);
  }
  return word;
}

Tokenizer generated_tokenizer(std::size_t size) {
  std::vector<std::string> tokens;
  tokens.reserve(size);
  for (int byte = 0; byte < 256; ++byte) {
    tokens.push_back(spelled(std::string(1, static_cast<char>(byte))));
  }
  tokens.insert(tokens.end(), {"<|endoftext|>", "he"});
  std::set<std::string> known(tokens.begin(), tokens.end());
  for (std::mt19937 random(1); tokens.size() < size;) {
    if (std::string word = spelled(random_word(random)); known.insert(word).second) {
      tokens.push_back(std::move(word));
    }
  }
  std::vector<std::int64_t> types(size, 1);
  types[256] = 3;  // A control token.
  Metadata metadata;
  metadata.set_text("tokenizer.ggml.model", "gpt2");
  metadata.set_text("tokenizer.ggml.pre", "qwen2");
  metadata.set_texts("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set_integers("tokenizer.ggml.token_type", std::move(types));
  metadata.set_texts("tokenizer.ggml.merges", {"h e"});
  metadata.set_count("tokenizer.ggml.bos_token_id", 256);
  metadata.set_count("tokenizer.ggml.eos_token_id", 256);
  return Tokenizer(metadata);
}

// From submitting to finishing, so that it includes compiling and the first masks.
double milliseconds_per_token(Engine& engine, const char* schema, std::size_t round) {
  Request request;
  request.prompt = {'H', 'i'};
  request.cache.enabled = false;
  request.max_tokens = kTokensPerRound;
  request.sampling.seed = static_cast<std::uint32_t>(round);
  request.sampling.ignore_eos = true;
  const auto start = std::chrono::steady_clock::now();
  if (schema != nullptr) {
    request.sampling.set_json_schema(nlohmann::ordered_json::parse(schema));
  }
  const Answer answer = engine.submit(std::move(request)).finish();
  const Timings::Milliseconds time = std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(answer.tokens.size());
}

void run(const ModelOptions& options) {
  const LoadedModel model(options);  // Its own engine stays idle.
  const Tokenizer tokenizer = generated_tokenizer(model.tokenizer.size());
  const auto start = std::chrono::steady_clock::now();
  std::size_t nodes = 0;
  for (const TokenTrie::Shelf& shelf : tokenizer.trie().shelves()) {
    nodes += shelf.steps.size();
  }
  fmt::print("{} tokens; a trie of {} nodes, built once in {:.0f} ms\n\n", tokenizer.size(), nodes,
             Timings::Milliseconds(std::chrono::steady_clock::now() - start).count());
  Engine engine(*model.backend, tokenizer, model.engine_options);
  milliseconds_per_token(engine, nullptr, 0);
  fmt::print("| Schema | Free, ms a token | Constrained | Speed kept |\n|---|--:|--:|--:|\n");
  for (const auto& [name, schema] : kSchemas) {
    std::vector<double> free;
    std::vector<double> constrained;
    for (std::size_t round = 0; round < kRounds; ++round) {
      free.push_back(milliseconds_per_token(engine, nullptr, round));
      constrained.push_back(milliseconds_per_token(engine, schema, round));
    }
    std::ranges::sort(free);
    std::ranges::sort(constrained);
    constexpr std::size_t kMedian = kRounds / 2;
    fmt::print("| {} | {:.2f} | {:.2f} | {:.0f}% |\n", name, free[kMedian], constrained[kMedian],
               100 * free[kMedian] / constrained[kMedian]);
  }
}

}  // namespace
}  // namespace cairn

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: constrained_decoding MODEL.gguf THREADS\n", stderr);
    return 2;
  }
  cairn::ModelOptions options;
  options.source.path = argv[1];
  options.cpu.threads = cairn::parse_number<std::size_t>(argv[2]);
  options.context = 1024;
  cairn::run(options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
