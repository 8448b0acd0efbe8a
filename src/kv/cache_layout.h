#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "kv/cache_settings.h"
#include "kv/page_group.h"
#include "kv/tile.h"

namespace cairn {

// What one attention layer keeps for each token.
struct KvShape {
  std::size_t heads = 0;
  std::size_t head_size = 0;
  std::size_t window = 0;  // A query at p sees key k only if p - k < window. 0: none.
  bool drafts = false;     // It is a drafter's. Such layers come after the model's own.
};

// What one indexer of sparse attention keeps: a key for each whole block of tokens.
struct IndexShape {
  std::size_t head_size = 0;
  std::size_t block_tokens = 0;  // It divides kPageTokens.
  bool drafts = false;
};

// What a program's ops keep between steps. An op holds an index into one of the lists.
struct StateShape {
  std::vector<KvShape> kv_layers;
  std::vector<std::size_t> recurrent_floats;
  std::vector<IndexShape> index_layers = {};

  // The first of kv_layers: those that are not a drafter's.
  std::span<const KvShape> own_layers() const;
  // The index of the last of kv_layers that has this window.
  std::optional<std::size_t> last_layer_with(std::size_t window) const;
};

// Sorts the attention layers into page groups, and is the only home of the cache's byte sizes.
// Immutable.
class CacheLayout {
 public:
  static constexpr std::size_t kAnyContext = std::numeric_limits<std::size_t>::max();

  // `context` is the most tokens that a sequence will hold. Throws kUnsupported for a type that
  // cannot store this model's heads, and kInvalidArgument for settings that contradict themselves
  // or the model.
  explicit CacheLayout(StateShape shape, CacheSettings settings = {},
                       std::size_t context = kAnyContext);

  const StateShape& shape() const { return shape_; }
  // What was asked for, with an entry for each of the model's own layers, window_types applied.
  const CacheSettings& settings() const { return settings_; }
  // At least one. The model's own come first, and among those the one with no window.
  // Those of index keys come last.
  std::span<const PageGroup> groups() const { return groups_; }
  // Those of the model's own keys and values.
  std::span<const PageGroup> own_groups() const;
  const PageGroup& group_of(std::size_t layer) const { return groups_[layers_[layer].group]; }
  // Each group's records, then its exact pages.
  auto kinds() const { return PageKind::first(2 * groups_.size()); }
  // How a layer's records are stored.
  LayerTypes record_types(std::size_t layer) const { return layers_[layer].record.types; }

  // Whether a sequence of `length` tokens needs this page.
  bool keeps(PageKind kind, std::size_t page, std::size_t length) const {
    return groups_[kind.group].keeps(kind.form, page, length);
  }
  // Whether a state holds all its prefixes: it has no tail, sink, window or recurrent layer.
  bool can_be_cut_anywhere() const;

  std::size_t page_bytes(PageKind kind) const;
  // Of kPageTokens tokens, in all the model's own layers.
  std::size_t record_bytes() const;
  std::size_t recurrent_bytes() const { return recurrent_bytes_; }
  // What one sequence of `tokens` tokens holds between steps when it shares nothing.
  CacheBytes components(std::size_t tokens) const;
  std::size_t sequence_bytes(std::size_t tokens) const { return components(tokens).total(); }
  // The part of that in layers with a window.
  std::size_t window_bytes(std::size_t tokens) const;
  // The most that it holds on its way there, in steps of up to `step_rows`. It never falls as
  // `tokens` grows.
  std::size_t peak_bytes(std::size_t tokens, std::size_t step_rows) const;

  // `layer` is one of the group of `kind`.
  HeadPage head(PageKind kind, std::byte* page, std::size_t layer, std::size_t head) const;
  // The kind of page that holds an index layer's keys, and those keys. They are F16, or F32 beside
  // attention keys of that type.
  PageKind index_kind(std::size_t layer) const { return index_places_[layer].kind; }
  Tile index_keys(std::byte* page, std::size_t layer) const;
  // The width of the Hadamard transforms that a layer's rows pass before they are stored in either
  // kind of page; 1 for none.
  std::size_t rotation(std::size_t layer, Side side) const;
  float* recurrent(std::byte* state, std::size_t layer) const;

  // Copies at least the first `tokens` tokens of a page.
  void copy_tokens(PageKind kind, std::byte* from, std::byte* to, std::size_t tokens) const;

 private:
  struct Place {
    LayerTypes types;
    std::size_t offset = 0;
    std::size_t key_bytes = 0;  // Of one head, as is head_bytes.
    std::size_t head_bytes = 0;
  };
  struct Layer {
    std::size_t group = 0;
    Place record;
    Place exact;
  };
  struct IndexPlace {
    PageKind kind;
    Tile keys;  // Without their data.
    std::size_t offset = 0;
  };

  void check_settings();
  LayerTypes asked_types(std::size_t layer) const;
  void form_groups();
  void resolve_tail(PageGroup& group, std::size_t context) const;
  void place_layers(PageGroup& group);
  void place_index_layer(const IndexShape& shape);

  StateShape shape_;
  CacheSettings settings_;
  std::vector<PageGroup> groups_;
  std::vector<Layer> layers_;
  std::vector<IndexPlace> index_places_;
  std::vector<std::size_t> recurrent_offsets_;
  std::size_t recurrent_bytes_ = 0;
};

}  // namespace cairn
