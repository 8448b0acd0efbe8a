#include "text/tokenizer.h"

#include <llama.h>
#include <utf8proc.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "text/grammar/token_trie.h"
#include "text/utf8.h"
#include "text/vocabulary.h"

namespace cairn {
namespace {

// Some BPE pre-tokenizers use std::regex, which recurses once per character of a word and so
// overflows the stack on a long one. Longer runs of one kind of character are cut.
constexpr std::size_t kLongestRun = 4096;

// libllama takes about 90 bytes for each byte of a text, so longer texts take turns, and go to it
// a stretch at a time.
constexpr std::size_t kLongestConcurrentText = 4096;
constexpr std::size_t kLongestStretch = std::size_t{1} << 20;

enum class CharacterKind { kLetter, kNumber, kSpace, kOther };

CharacterKind kind_of(utf8proc_int32_t point, CharacterKind previous) {
  if ((point >= '\t' && point <= '\r') || point == 0x85) {
    return CharacterKind::kSpace;
  }
  switch (utf8proc_category_string(point)[0]) {
    case 'L':
      return CharacterKind::kLetter;
    case 'N':
      return CharacterKind::kNumber;
    case 'Z':
      return CharacterKind::kSpace;
    case 'M':
      return previous;
    default:
      return CharacterKind::kOther;
  }
}

// The length of the longest start of `text`, which is valid UTF-8, with no overlong run.
std::size_t length_before_cut(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  CharacterKind previous = CharacterKind::kOther;
  std::size_t run = 0;
  std::size_t length = 0;
  while (length < text.size()) {
    utf8proc_int32_t point = 0;
    const auto width = static_cast<std::size_t>(utf8proc_iterate(bytes + length, -1, &point));
    const CharacterKind kind = kind_of(point, previous);
    run = kind == std::exchange(previous, kind) ? run + 1 : 1;
    if (run > kLongestRun) {
      break;
    }
    length += width;
  }
  return length;
}

// `text` is valid UTF-8, and not empty.
bool ends_a_word(std::string_view text) {
  const auto* last = reinterpret_cast<const utf8proc_uint8_t*>(&text.back());
  while ((*last & 0xC0) == 0x80) {
    --last;
  }
  utf8proc_int32_t point = 0;
  utf8proc_iterate(last, -1, &point);
  const CharacterKind kind = kind_of(point, CharacterKind::kLetter);
  return kind == CharacterKind::kLetter || kind == CharacterKind::kNumber;
}

// Where it can, a stretch ends between a word and a space, which no token spans.
std::size_t length_of_stretch(std::string_view text) {
  if (text.size() <= kLongestStretch) {
    return text.size();
  }
  for (std::size_t end = kLongestStretch; end > kLongestStretch / 2; --end) {
    if (text[end] == ' ' && ends_a_word(text.substr(0, end))) {
      return end;
    }
  }
  return kLongestStretch - unfinished_utf8(text.substr(0, kLongestStretch));
}

void tokenize(const llama_vocab* vocabulary, std::string_view text, std::vector<Token>& tokens) {
  // SentencePiece spells a space in three bytes, and may put one first.
  const std::size_t room = 3 * (text.size() + 1);
  const auto buffer = std::make_unique_for_overwrite<Token[]>(room);
  std::int32_t count = -1;
  try {
    count = llama_tokenize(vocabulary, text.data(), static_cast<std::int32_t>(text.size()),
                           buffer.get(), static_cast<std::int32_t>(room), false, false);
  } catch (const std::out_of_range&) {
    count = -1;  // A SentencePiece vocabulary without byte tokens.
  }
  if (count < 0) {
    fail(ErrorCode::kInvalidArgument,
         "the model's vocabulary cannot spell this text; remove its unusual characters");
  }
  tokens.insert(tokens.end(), buffer.get(), buffer.get() + count);
}

}  // namespace

struct Tokenizer::LazyTrie {
  std::mutex mutex;
  std::optional<TokenTrie> value;
};

Tokenizer::Tokenizer(const Metadata& metadata)
    : model_(load_vocabulary(metadata)),
      vocabulary_(llama_model_get_vocab(model_.get())),
      size_(static_cast<std::size_t>(llama_vocab_n_tokens(vocabulary_))),
      added_tokens_(vocabulary_),
      trie_(std::make_shared<LazyTrie>()) {
  for (Token token = 0; std::cmp_less(token, size_); ++token) {
    if (llama_vocab_is_eog(vocabulary_, token)) {
      end_tokens_.push_back(token);
    }
    const llama_token_attr attributes = llama_vocab_get_attr(vocabulary_, token);
    if ((attributes & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN)) != 0) {
      control_tokens_.add(llama_vocab_get_text(vocabulary_, token), token);
    }
  }
}

std::vector<Token> Tokenizer::encode(const MarkedText& text) const {
  return encode(text, nullptr);
}

std::vector<Token> Tokenizer::encode_prompt(const MarkedText& text) const {
  return encode_prompt(text, nullptr);
}

PlacedTokens Tokenizer::place_prompt(const MarkedText& text) const {
  PlacedTokens placed;
  placed.tokens = encode_prompt(text, &placed.ends);
  return placed;
}

std::vector<Token> Tokenizer::encode(const MarkedText& text, std::vector<std::size_t>* ends) const {
  const std::string_view bytes = text.str();
  std::vector<Token> tokens;
  std::size_t done = 0;
  const auto add_plain = [&](std::size_t end) {
    encode_plain(bytes.substr(done, end - done), tokens);
    if (ends != nullptr) {
      add_ends(std::span(tokens).subspan(ends->size()), {done, end}, *ends);
    }
  };
  for (const MarkedText::Range& range : text.template_ranges()) {
    for (std::size_t at = std::max(range.begin, done); at < range.end;) {
      const SpellingTable::Match match =
          control_tokens_.longest_at_start(bytes.substr(at, range.end - at));
      if (match.length == 0) {
        ++at;
        continue;
      }
      add_plain(at);
      tokens.push_back(match.token);
      at += match.length;
      if (ends != nullptr) {
        ends->push_back(at);
      }
      if ((llama_vocab_get_attr(vocabulary_, match.token) & LLAMA_TOKEN_ATTR_RSTRIP) != 0) {
        at = std::min(bytes.find_first_not_of(" \t\n\v\f\r", at), bytes.size());
      }
      done = at;
    }
  }
  add_plain(bytes.size());
  return tokens;
}

std::vector<Token> Tokenizer::encode_prompt(const MarkedText& text,
                                            std::vector<std::size_t>* ends) const {
  std::vector<Token> tokens = encode(text, ends);
  const Token bos = llama_vocab_bos(vocabulary_);
  const bool wanted = llama_vocab_get_add_bos(vocabulary_) && bos != LLAMA_TOKEN_NULL;
  if (wanted && (tokens.empty() || tokens.front() != bos)) {
    tokens.insert(tokens.begin(), bos);
    if (ends != nullptr) {
      ends->insert(ends->begin(), 0);
    }
  }
  return tokens;
}

// Counts from the back, because SentencePiece puts a space first that the text lacks.
void Tokenizer::add_ends(std::span<const Token> tokens, MarkedText::Range spelled,
                         std::vector<std::size_t>& ends) const {
  const std::size_t first = ends.size();
  ends.resize(first + tokens.size());
  std::size_t end = spelled.end;
  for (std::size_t index = tokens.size(); index-- > 0;) {
    ends[first + index] = end;
    end -= std::min(piece(tokens[index]).size(), end - spelled.begin);
  }
}

void Tokenizer::encode_plain(std::string_view bytes, std::vector<Token>& tokens) const {
  static std::mutex long_texts;
  const std::string text = repair_utf8(bytes);
  const bool uses_regex = llama_vocab_type(vocabulary_) == LLAMA_VOCAB_TYPE_BPE;
  const auto puts_space_first = [&] {
    std::vector<Token> word;
    tokenize(vocabulary_, "a", word);
    return !word.empty() && piece(word.front()).starts_with(' ');
  };
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view stretch = rest.substr(0, length_of_stretch(rest));
    rest.remove_prefix(stretch.size());
    std::unique_lock turn(long_texts, std::defer_lock);
    if (stretch.size() > kLongestConcurrentText) {
      turn.lock();
    }
    for (std::string_view part : added_tokens_.split(stretch)) {
      while (!part.empty()) {
        const std::size_t length = uses_regex ? length_before_cut(part) : part.size();
        tokenize(vocabulary_, part.substr(0, length), tokens);
        part.remove_prefix(length);
      }
    }
    if (rest.size() > 1 && rest.front() == ' ' && puts_space_first()) {
      rest.remove_prefix(1);
    }
  }
}

std::string Tokenizer::piece(Token token, ControlTokens control) const {
  check({&token, 1});
  const bool show = control == ControlTokens::kShow;
  std::string bytes(1, '\0');
  std::int32_t length = llama_token_to_piece(vocabulary_, token, bytes.data(), 1, 0, show);
  if (length < 0) {
    bytes.resize(static_cast<std::size_t>(-length));
    length = llama_token_to_piece(vocabulary_, token, bytes.data(), -length, 0, show);
  }
  bytes.resize(static_cast<std::size_t>(length));
  return bytes;
}

void Tokenizer::check(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token < 0 || std::cmp_greater_equal(token, size_)) {
      fail(ErrorCode::kInvalidArgument, "the id {} is outside the vocabulary; ids run from 0 to {}",
           token, size_ - 1);
    }
  }
}

bool Tokenizer::is_control(Token token) const {
  check({&token, 1});
  return llama_vocab_is_control(vocabulary_, token);
}

std::string Tokenizer::bos_text() const {
  return text_of(llama_vocab_bos(vocabulary_));
}

std::string Tokenizer::eos_text() const {
  return text_of(llama_vocab_eos(vocabulary_));
}

std::optional<Token> Tokenizer::added_eos() const {
  const Token eos = llama_vocab_eos(vocabulary_);
  const bool wanted = llama_vocab_get_add_eos(vocabulary_) && eos != LLAMA_TOKEN_NULL;
  return wanted ? std::optional(eos) : std::nullopt;
}

const TokenTrie& Tokenizer::trie() const {
  const std::scoped_lock lock(trie_->mutex);
  return trie_->value ? *trie_->value : trie_->value.emplace(*this);
}

std::string Tokenizer::text_of(Token token) const {
  return token == LLAMA_TOKEN_NULL ? "" : piece(token);
}

}  // namespace cairn
