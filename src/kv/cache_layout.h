#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "kv/cache_settings.h"
#include "kv/tile.h"

namespace cairn {

// What one attention layer keeps for each token.
struct KvShape {
  std::size_t heads = 0;
  std::size_t head_size = 0;
  std::size_t window = 0;  // A query at p sees key k only if p - k < window. 0: none.
  bool drafts = false;     // It is a drafter's. Such layers come after the model's own.
};

// What a program's ops keep between steps. An op holds an index into one of the lists.
struct StateShape {
  std::vector<KvShape> kv_layers;
  std::vector<std::size_t> recurrent_floats;
};

// A page holds kPageTokens tokens of every attention layer, in one of two forms. Records are in
// the cache types; exact pages are in the tail type, and exist only for the sink and the tail.
enum class PageKind { kRecord, kExact };
inline constexpr std::array kPageKinds = {PageKind::kRecord, PageKind::kExact};

// What one sequence holds, by component.
struct CacheBytes {
  std::size_t keys = 0;    // In records.
  std::size_t values = 0;  // In records.
  std::size_t sink = 0;
  std::size_t tail = 0;
  std::size_t recurrent = 0;

  std::size_t total() const { return keys + values + sink + tail + recurrent; }
};

// The only home of the cache's byte sizes and of its visibility rule: a query at position p reads
// key k exact if p - k < tail or k is in the sink, and otherwise from its record. Immutable.
class CacheLayout {
 public:
  static constexpr std::size_t kAnyContext = std::numeric_limits<std::size_t>::max();

  // `context` is the most tokens that a sequence will hold. Throws kUnsupported for a type that
  // cannot store this model's heads, and kInvalidArgument for settings that contradict themselves
  // or the model.
  explicit CacheLayout(StateShape shape, CacheSettings settings = {},
                       std::size_t context = kAnyContext);

  const StateShape& shape() const { return shape_; }
  // What was asked for, with an entry for each layer and the tail type filled in.
  const CacheSettings& settings() const { return settings_; }
  // The tail after rounding and capping. It is 0 when nothing is quantised.
  std::size_t effective_tail() const { return effective_tail_; }
  // When the tail covers the context, the cache is plain pages of the tail type.
  bool tail_covers_context() const { return tail_covers_context_; }
  bool has_sink() const { return has_sink_; }
  // With KVarN a record is written when its page fills, and else row by row.
  bool seals_pages() const { return seals_pages_; }

  // The first token of `page` that a query at `position` reads exact; kPageTokens for none.
  std::size_t first_exact(std::size_t page, std::size_t position) const;
  // Whether a step that ends at `length` writes this page, which holds one of its tokens.
  bool writes(PageKind kind, std::size_t page, std::size_t length) const;
  // Whether a sequence of `length` tokens still needs it.
  bool keeps(PageKind kind, std::size_t page, std::size_t length) const;

  std::size_t page_bytes(PageKind kind) const { return pages_[index_of(kind)].bytes; }
  std::size_t recurrent_bytes() const { return recurrent_bytes_; }
  // What one sequence of `tokens` tokens holds between steps when it shares nothing.
  CacheBytes components(std::size_t tokens) const;
  std::size_t sequence_bytes(std::size_t tokens) const { return components(tokens).total(); }
  // The most that it holds on its way there, in steps of up to `step_rows`. It never falls as
  // `tokens` grows.
  std::size_t peak_bytes(std::size_t tokens, std::size_t step_rows) const;

  HeadPage head(PageKind kind, std::byte* page, std::size_t layer, std::size_t head) const;
  // The width of the Hadamard transforms that a layer's rows pass before they are stored in either
  // kind of page; 1 for none.
  std::size_t rotation(std::size_t layer, Side side) const;
  float* recurrent(std::byte* state, std::size_t layer) const;

  // Copies at least the first `tokens` tokens of a page.
  void copy_tokens(PageKind kind, std::byte* from, std::byte* to, std::size_t tokens) const;

  static constexpr std::size_t index_of(PageKind kind) { return static_cast<std::size_t>(kind); }

 private:
  struct LayerPlace {
    LayerTypes types;
    std::size_t offset;
    std::size_t key_bytes;  // Of one head, as is head_bytes.
    std::size_t head_bytes;
  };
  struct PagePlaces {
    std::vector<LayerPlace> layers;
    std::size_t key_bytes = 0;
    std::size_t bytes = 0;
  };

  void check_settings();
  void resolve_tail(std::size_t context);
  PagePlaces place_layers(bool in_tail_type) const;

  StateShape shape_;
  CacheSettings settings_;
  std::size_t effective_tail_ = 0;
  std::size_t tail_ = 0;  // As the visibility rule takes it.
  bool tail_covers_context_ = false;
  bool has_sink_ = false;
  bool seals_pages_ = false;
  std::array<PagePlaces, 2> pages_;
  std::vector<std::size_t> recurrent_offsets_;
  std::size_t recurrent_bytes_ = 0;
};

}  // namespace cairn
