#include "weights/convert/vocabulary.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "weights/convert/model_config.h"
#include "weights/convert/replacement.h"
#include "weights/convert/tokenizer_kind.h"

namespace cairn {
namespace {

// The values of tokenizer.ggml.token_type.
constexpr std::int64_t kNormal = 1;
constexpr std::int64_t kUnknown = 2;
constexpr std::int64_t kControl = 3;
constexpr std::int64_t kUserDefined = 4;
constexpr std::int64_t kUnused = 5;
constexpr std::int64_t kByte = 6;

using TokenId = std::optional<std::size_t>;

// Some models leave such tokens unmarked, and users' text could then produce them.
bool looks_like_control(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with("|>")) ||
         (text.starts_with("<｜") && text.ends_with("｜>"));
}

// A merge is "left right" in older files, and a pair in newer ones.
std::pair<std::string, std::string> halves_of(const JsonValue& merge) {
  if (merge.is_text()) {
    const std::string text = merge.text();
    if (const auto space = text.find(' ', 1); space != std::string::npos) {
      return {text.substr(0, space), text.substr(space + 1)};
    }
  } else if (const std::vector<JsonValue> halves = merge.elements(); halves.size() == 2) {
    return {halves[0].text(), halves[1].text()};
  }
  merge.reject("two tokens");
}

JsonValue read_tokenizer(const std::filesystem::path& folder) {
  JsonValue tokenizer = JsonValue::read_if_present(folder / "tokenizer.json");
  if (!tokenizer.present()) {
    fail(ErrorCode::kNotFound,
         "{} has no tokenizer.json; download it, or save the tokenizer with transformers",
         folder.string());
  }
  return tokenizer;
}

class VocabularyWriter {
 public:
  VocabularyWriter(const std::filesystem::path& folder, JsonValue config, std::size_t size,
                   Metadata& metadata)
      : config_(std::move(config)),
        tokenizer_(read_tokenizer(folder)),
        settings_(JsonValue::read_if_present(folder / "tokenizer_config.json")),
        generation_(JsonValue::read_if_present(folder / "generation_config.json")),
        texts_(size),
        types_(size, kUnused),
        metadata_(metadata) {}

  void write() && {
    const TokenizerKind kind = identify_tokenizer(tokenizer_);
    // libllama has a mode for Gemma 4 that follows the merges themselves, and not scores.
    is_gemma4_ = kind.sentence_piece && !kind.space_prefix &&
                 metadata_.text("general.architecture").starts_with("gemma4");
    metadata_.set_text("tokenizer.ggml.model", is_gemma4_            ? "gemma4"
                                               : kind.sentence_piece ? "llama"
                                                                     : "gpt2");
    metadata_.set_text("tokenizer.ggml.pre", kind.pre_tokenizer);
    read_learned_tokens();
    read_added_tokens();
    pad_and_index();
    if (kind.sentence_piece) {
      mark_fallback_tokens();
      metadata_.set_boolean("tokenizer.ggml.add_space_prefix", kind.space_prefix);
    }
    if (kind.sentence_piece && !is_gemma4_) {
      write_scores();
    } else {
      write_merges();
    }
    write_roles();
    metadata_.set_texts("tokenizer.ggml.tokens", std::move(texts_));
    metadata_.set_integers("tokenizer.ggml.token_type", std::move(types_));
  }

 private:
  void read_learned_tokens() {
    const JsonValue vocabulary = tokenizer_["model"]["vocab"];
    if (!vocabulary.present()) {
      vocabulary.reject("the tokens");
    }
    vocabulary.for_each_member([&](const std::string& text, const JsonValue& value) {
      const std::size_t id = value.count();
      if (id >= texts_.size() || types_[id] != kUnused) {
        value.reject(fmt::format("an id of its own below the vocab_size of {}", texts_.size()));
      }
      texts_[id] = text;
      types_[id] = kNormal;
    });
  }

  void read_added_tokens() {
    for (const JsonValue& token : tokenizer_["added_tokens"].elements()) {
      add_token(token["id"].count(), token);
    }
    // The settings may list more of them.
    settings_["added_tokens_decoder"].for_each_member(
        [&](const std::string& key, const JsonValue& token) {
          std::size_t id = 0;
          if (std::from_chars(key.data(), key.data() + key.size(), id).ec != std::errc()) {
            token.reject("a token under its id");
          }
          add_token(id, token);
        });
  }

  void add_token(std::size_t id, const JsonValue& token) {
    // Padding is often added with no row of the embedding. The model can neither read nor say it.
    if (id >= texts_.size()) {
      return;
    }
    const std::string text = token["content"].text();
    // llama.cpp's parser of Gemma 4's calls sees the mark around strings only if it is no control.
    const bool control =
        (token["special"].boolean(false) || looks_like_control(text)) && text != "<|\"|>";
    // libllama looks for these in the raw text, before it marks spaces.
    texts_[id] = control || is_gemma4_ ? text : with_replaced(text, "▁", " ");
    types_[id] = control ? kControl : kUserDefined;
  }

  // libllama aborts on a repeated token.
  void pad_and_index() {
    for (std::size_t id = 0; id < texts_.size(); ++id) {
      if (types_[id] == kUnused) {
        texts_[id] = fmt::format("[PAD{}]", id);
      }
      if (!ids_.emplace(texts_[id], id).second) {
        tokenizer_.reject(fmt::format("the token {:?} only once", texts_[id]));
      }
    }
  }

  TokenId find(std::string_view text) const {
    const auto entry = ids_.find(text);
    return entry == ids_.end() ? TokenId() : entry->second;
  }

  void write_merges() {
    std::vector<std::string> merges;
    for (const JsonValue& merge : tokenizer_["model"]["merges"].elements()) {
      const auto [left, right] = halves_of(merge);
      merges.push_back(fmt::format("{} {}", left, right));
    }
    metadata_.set_texts("tokenizer.ggml.merges", std::move(merges));
  }

  void mark_fallback_tokens() {
    const JsonValue model = tokenizer_["model"];
    for (int byte = 0; byte < 256; ++byte) {
      const std::string text = fmt::format("<0x{:02X}>", byte);
      const TokenId id = find(text);
      if (!id) {
        model["vocab"].refuse(fmt::format("no token for the byte {}", text));
      }
      types_[*id] = kByte;
    }
    if (const TokenId unknown = find(model["unk_token"].text("<unk>"))) {
      types_[*unknown] = kUnknown;
    }
  }

  // SentencePiece makes the token with the best score first, so a score is a merge's rank negated.
  void write_scores() {
    const std::vector<JsonValue> merges = tokenizer_["model"]["merges"].elements();
    std::vector<double> scores(texts_.size(), -static_cast<double>(merges.size()));
    for (std::size_t rank = 0; rank < merges.size(); ++rank) {
      const auto [left, right] = halves_of(merges[rank]);
      if (const TokenId id = find(left + right)) {
        scores[*id] = std::max(scores[*id], -static_cast<double>(rank));
      }
    }
    metadata_.set_reals("tokenizer.ggml.scores", std::move(scores));
  }

  // The token that the tokenizer's settings, or else the model's, give a role such as "eos".
  TokenId token_in_role(const std::string& role) const {
    if (const JsonValue named = settings_[role + "_token"]; named.present()) {
      if (const TokenId id = find(named.is_text() ? named.text() : named["content"].text())) {
        return id;
      }
    }
    for (const JsonValue& source : {config_, text_config(config_), generation_}) {
      const JsonValue ids = source[role + "_token_id"];
      for (const JsonValue& id : ids.is_list() ? ids.elements() : std::vector{ids}) {
        if (id.is_count() && id.count() < texts_.size()) {
          return id.count();
        }
      }
    }
    return std::nullopt;
  }

  // The tokens that the post-processor puts before and after a text.
  std::pair<TokenId, TokenId> framing_tokens() const {
    const JsonValue stage = tokenizer_["post_processor"];
    const JsonValue sequence = stage["processors"];
    for (const JsonValue& step : sequence.present() ? sequence.elements() : std::vector{stage}) {
      if (const std::vector<JsonValue> pieces = step["single"].elements(); !pieces.empty()) {
        const auto token = [&](const JsonValue& piece) {
          const JsonValue name = piece["SpecialToken"]["id"];
          return name.present() ? find(name.text()) : std::nullopt;
        };
        return {token(pieces.front()), token(pieces.back())};
      }
    }
    return {};
  }

  void write_role(std::string_view role, TokenId id) {
    if (id) {
      metadata_.set_count(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
    }
  }

  void write_roles() {
    const auto [before, after] = framing_tokens();
    const TokenId begin = before ? before : token_in_role("bos");
    const TokenId end = token_in_role("eos");
    // Without one, libllama would take an arbitrary token for the end.
    if (!end) {
      settings_["eos_token"].reject("the token that ends an answer");
    }
    write_role("bos", begin);
    write_role("eos", end);
    write_role("unknown", token_in_role("unk"));
    write_role("padding", token_in_role("pad"));
    metadata_.set_boolean("tokenizer.ggml.add_bos_token",
                          begin && settings_["add_bos_token"].boolean(before.has_value()));
    metadata_.set_boolean("tokenizer.ggml.add_eos_token",
                          settings_["add_eos_token"].boolean(after == end));
  }

  JsonValue config_;
  JsonValue tokenizer_;
  JsonValue settings_;
  JsonValue generation_;
  std::vector<std::string> texts_;
  std::vector<std::int64_t> types_;
  std::unordered_map<std::string_view, std::size_t> ids_;  // Its keys point into texts_.
  Metadata& metadata_;
  bool is_gemma4_ = false;
};

}  // namespace

void add_vocabulary(const std::filesystem::path& folder, const JsonValue& config, std::size_t size,
                    Metadata& metadata) {
  VocabularyWriter(folder, config, size, metadata).write();
}

}  // namespace cairn
