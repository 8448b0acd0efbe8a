#include "text/vocabulary.h"

#include <ggml-cpp.h>
#include <llama.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <unordered_set>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

constexpr const char* kTokensKey = "tokenizer.ggml.tokens";
constexpr const char* kTypesKey = "tokenizer.ggml.token_type";
// Far above what any vocabulary needs.
constexpr std::size_t kMostTokenBytes = 16384;
constexpr std::size_t kMostNoteBytes = 4 * kMiB;
constexpr std::int64_t kMostScalarKeys = 256;

[[noreturn]] void fail_damaged(const std::string& cause) {
  fail(ErrorCode::kBadModel, "the model's vocabulary is damaged: {}; download or convert it again",
       cause);
}

// libllama explains a failed load only in its log.
std::string& first_logged_error() {
  thread_local std::string message;
  return message;
}

void keep_first_error(ggml_log_level level, const char* text, void* /*unused*/) {
  std::string& message = first_logged_error();
  if (level == GGML_LOG_LEVEL_ERROR && message.empty()) {
    message = text;
    std::erase(message, '\n');
    message.erase(0, message.starts_with("llama_") ? message.find(' ') + 1 : 0);
  }
}

// libllama reads tokens as C strings, and names the empty ones after their ids.
void check_tokens_differ(const std::vector<std::string>& tokens) {
  std::deque<std::string> stand_ins;
  std::unordered_set<std::string_view> seen(tokens.size());
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    std::string_view text = std::string_view(tokens[id]).substr(0, tokens[id].find('\0'));
    if (text.empty()) {
      text = stand_ins.emplace_back(fmt::format("[EMPTY_{}]", id));
    }
    if (!seen.insert(text).second) {
      fail_damaged(fmt::format("entry {} repeats {:?}", id, text));
    }
  }
}

// Byte-level BPE spells a printable byte as itself, and the 68 others from U+0100.
std::size_t count_foreign_characters(std::string_view token) {
  std::size_t count = 0;
  while (!token.empty()) {
    utf8proc_int32_t point = -1;
    const utf8proc_ssize_t width = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(token.data()), std::ssize(token), &point);
    const bool spells_byte =
        (point > 0x20 && point < 0x7F) || (point > 0xA0 && point < 0x144 && point != 0xAD);
    count += spells_byte ? 0 : 1;
    token.remove_prefix(width > 0 ? static_cast<std::size_t>(width) : 1);
  }
  return count;
}

bool is_byte_level(const Metadata& metadata) {
  const std::string pre_tokenizer = metadata.text("tokenizer.ggml.pre", "");
  return metadata.text("tokenizer.ggml.model") == "gpt2" && pre_tokenizer != "gemma4" &&
         pre_tokenizer != "sarvam-moe";
}

// For each character of an ordinary token that spells no byte, libllama writes a note that quotes
// the whole token. A few kilobytes of them would take gigabytes, or abort it.
void check_spellings(const Metadata& metadata) {
  constexpr std::size_t kNoteFrameBytes = 20;
  const std::vector<std::string>& tokens = metadata.texts(kTokensKey);
  std::span<const std::int64_t> types;
  if (metadata.contains(kTypesKey)) {
    types = metadata.integers(kTypesKey);
  }
  const bool byte_level = is_byte_level(metadata);
  std::size_t note_bytes = 0;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    const std::string& token = tokens[id];
    if (token.size() > kMostTokenBytes) {
      fail_damaged(fmt::format("entry {} has {} bytes, above the limit of {}", id, token.size(),
                               kMostTokenBytes));
    }
    const bool is_ordinary =
        id >= types.size() || static_cast<std::int32_t>(types[id]) == LLAMA_TOKEN_TYPE_NORMAL;
    if (byte_level && is_ordinary) {
      note_bytes += count_foreign_characters(token) * (token.size() + kNoteFrameBytes);
    }
    if (note_bytes > kMostNoteBytes) {
      fail_damaged(fmt::format("entry {} is not spelled as byte-level BPE is", id));
    }
  }
}

void copy_texts(const Metadata& from, const char* key, gguf_context* to) {
  std::vector<const char*> texts;
  for (const std::string& text : from.texts(key)) {
    texts.push_back(text.c_str());
  }
  gguf_set_arr_str(to, key, texts.data(), texts.size());
}

template <class Stored, class Held>
void copy_per_token(const std::vector<Held>& values, const char* key, gguf_type type,
                    std::size_t tokens, gguf_context* to) {
  if (values.size() < tokens) {
    fail_damaged(fmt::format("{} has {} of {} entries", key, values.size(), tokens));
  }
  if (std::ranges::any_of(values, [](Held value) { return std::isnan(value); })) {
    fail_damaged(fmt::format("{} holds a NaN", key));
  }
  const std::vector<Stored> stored(values.begin(), values.end());
  gguf_set_arr_data(to, key, type, stored.data(), stored.size());
}

void copy_scalars(const Metadata& from, std::size_t tokens, gguf_context* to) {
  for (const char* key : {"general.name", "tokenizer.ggml.model", "tokenizer.ggml.pre"}) {
    if (from.contains(key)) {
      gguf_set_val_str(to, key, from.text(key).c_str());
    }
  }
  for (const auto& [key, value] : from.entries()) {
    if (!key.starts_with("tokenizer.ggml.") || key.find('\0') != std::string::npos) {
      continue;
    }
    if (key.ends_with("_token_id")) {
      // As in llama.cpp, an id outside the vocabulary counts as absent.
      const auto id = static_cast<std::uint64_t>(from.integer(key));
      if (id < tokens) {
        gguf_set_val_u32(to, key.c_str(), static_cast<std::uint32_t>(id));
      }
    } else if (key.starts_with("tokenizer.ggml.add_")) {
      gguf_set_val_bool(to, key.c_str(), from.boolean(key, false));
    }
    // ggml searches all keys for each that it adds.
    if (gguf_get_n_kv(to) > kMostScalarKeys) {
      fail_damaged(fmt::format("it has more than {} settings", kMostScalarKeys));
    }
  }
}

gguf_context_ptr checked_copy(const Metadata& metadata) {
  const std::string& kind = metadata.text("tokenizer.ggml.model");
  if (kind != "gpt2" && kind != "llama" && kind != "gemma4") {
    fail(ErrorCode::kUnsupported,
         "the model's vocabulary is of the kind {:?}; use a model with BPE or SentencePiece", kind);
  }
  const std::size_t tokens = metadata.texts(kTokensKey).size();
  if (tokens < 256) {
    fail_damaged(fmt::format("its {} entries cannot spell every byte", tokens));
  }
  check_spellings(metadata);
  check_tokens_differ(metadata.texts(kTokensKey));

  gguf_context_ptr copy(gguf_init_empty());
  // libllama refuses an architecture that it does not know, even for the vocabulary alone.
  gguf_set_val_str(copy.get(), "general.architecture", "llama");
  copy_scalars(metadata, tokens, copy.get());
  copy_texts(metadata, kTokensKey, copy.get());
  if (const char* key = "tokenizer.ggml.merges"; metadata.contains(key)) {
    copy_texts(metadata, key, copy.get());
  }
  if (const char* key = "tokenizer.ggml.scores"; metadata.contains(key)) {
    copy_per_token<float>(metadata.reals(key), key, GGUF_TYPE_FLOAT32, tokens, copy.get());
  }
  if (const char* key = kTypesKey; metadata.contains(key)) {
    copy_per_token<std::int32_t>(metadata.integers(key), key, GGUF_TYPE_INT32, tokens, copy.get());
  }
  return copy;
}

}  // namespace

std::shared_ptr<const llama_model> load_vocabulary(const Metadata& metadata) {
  static std::once_flag silenced;
  std::call_once(silenced, llama_log_set, keep_first_error, nullptr);

  const gguf_context_ptr copy = checked_copy(metadata);
  static constinit std::array<ggml_backend_dev_t, 1> no_devices = {};
  llama_model_params params = llama_model_default_params();
  params.vocab_only = true;
  params.devices = no_devices.data();
  first_logged_error().clear();
  llama_model* model = llama_model_init_from_user(copy.get(), nullptr, nullptr, params);
  if (model == nullptr) {
    fail(ErrorCode::kBadModel,
         "cannot load the model's vocabulary ({}); download or convert it again",
         first_logged_error());
  }
  return {model, llama_model_free};
}

}  // namespace cairn
