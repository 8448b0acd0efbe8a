#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <unordered_set>
#include <vector>

#include "base/thread_pool.h"
#include "gpu/code_format.h"
#include "gpu/device.h"
#include "gpu/slot_table.h"

namespace cairn::gpu {

// A device's copies of the host's pages, for some layers of one group.
//
// A row slot holds a page token by token, and graphs append to it. A code slot holds a full record
// of a quantised type, compressed, and only the host writes it. Either may be dropped at any time,
// since the host's page is the original.
class PageShelf {
 public:
  struct Half {
    CodeFormat format;
    Node rows;                // [slot][token][head][channel], with one more slot for waste.
    std::vector<Node> codes;  // For each of the format's arrays: [slot][head * parts + part].
  };
  // Pages of each kind of slot that a part has claimed so far.
  using Claims = std::array<std::unordered_set<const Buffer*>, 2>;

  // `readers` read the layers. Unless `is_written`, their new rows are in the host's pages by then.
  PageShelf(Device& device, const CacheLayout& layout, const GpuLimits& limits,
            std::span<const op::Attention* const> readers, bool is_written);

  const PageGroup& group() const { return *group_; }
  bool holds(std::size_t kv_layer) const { return layers_.contains(kv_layer); }
  const Half& half(std::size_t kv_layer, Side side) const;
  // Whether rows must be rounded like records before they enter a record's row slot.
  bool has_codes() const { return codes_.capacity() > 0; }
  ShelfRanges widest_ranges() const { return {{0, codes_.capacity()}, {0, rows_.capacity()}}; }

  // Forgets the rows that this step will write anew, whichever program runs it.
  void forget_open_rows(const Step& step);
  // The most rows from `position` on whose queries need no record that they themselves fill.
  std::size_t most_rows(std::size_t position) const;
  // Whether the slice's pages fit beside those claimed.
  bool claim(const Slice& slice, Claims& claims) const;
  // Gives the part's pages their slots, and uploads what those lack.
  ShelfRanges load(const Part& part, ThreadPool& threads);
  // After the graph of the loaded part has run.
  void note_written(const Part& part);

  // For the loaded part: the row among all row slots' that each new row of this kind goes to.
  void list_targets(const Part& part, PageKind kind, std::span<std::int32_t> targets) const;
  // And for each query and slot in range, code slots first, the mask_pattern of what it reads.
  void list_masks(const Part& part, bool kept, const op::Attention& op,
                  std::span<std::int32_t> masks) const;

 private:
  struct Need {
    const PageRef* page;
    PageKind kind;
    std::size_t index;
    std::size_t tokens;  // That its slot must hold before the graph runs.
    bool is_coded;
    bool is_written;
    std::size_t slot = 0;
  };

  void size_tables(const GpuLimits& limits, bool with_codes);
  std::vector<Need> list_needs(const Slice& slice) const;
  SlotTable& table_of(const Need& need) { return need.is_coded ? codes_ : rows_; }
  void copy_from_origin(const Need& need, const Step::Span& span);
  void upload_rows(const Need& need, std::size_t first, ThreadPool& threads);
  void upload_codes(const Need& need, ThreadPool& threads);

  Device* device_;
  const CacheLayout* layout_;
  const PageGroup* group_;
  std::vector<const op::Attention*> readers_;
  bool is_written_;
  std::map<std::size_t, std::array<Half, 2>> layers_;
  SlotTable rows_{0};
  SlotTable codes_{0};
  std::vector<std::vector<Need>> needs_;  // For each slice of the loaded part.
  ShelfRanges ranges_;
};

// Numbers the runs of a page's tokens, the empty one 0.
constexpr std::size_t mask_pattern(std::size_t begin, std::size_t end) {
  return begin < end ? end * (end - 1) / 2 + begin + 1 : 0;
}

// The position at which a row's query stands.
inline std::size_t query_position(const op::Attention& op, const Row& row) {
  return op.reach == op::Attention::Reach::kPast ? row.span->first_position : row.position;
}

}  // namespace cairn::gpu
