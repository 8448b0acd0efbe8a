#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "gpu/device.h"
#include "gpu/slot_table.h"

namespace cairn::gpu {

// Some delta nets' shares of the recurrent states in use, on a device. Here the device has the
// original: the host's buffer is brought up to date only when a slot is needed or a reader asks.
//
// No state advances in place. Its successor belongs to a stand-in until commit(), so a step that
// fails half way has changed none.
class StateShelf {
 public:
  static constexpr std::size_t kMostBatchPieces = 8;

  struct Layer {
    Node states;   // [slot][head][value channel][key channel]
    Node history;  // [slot][channel][token]
    // The drafts' qkv, alpha and beta. Null if there can be none.
    std::array<Node, 3> log;
  };
  // What a part has claimed so far.
  struct Claims {
    std::unordered_set<const Buffer*> states;
    std::size_t pieces = 0;
  };

  StateShelf(Device& device, const CacheLayout& layout, const GpuLimits& limits,
             std::span<const op::DeltaNet* const> nets);

  const Layer& layer(const op::DeltaNet& net) const { return layers_.at(net.recurrent_layer); }

  void begin(const Step& step);
  // How many of the span's next `rows` fit beside those claimed.
  std::size_t claim(const Step::Span& span, std::size_t rows, Claims& claims) const;
  // Gives the part its batches, and their states their slots.
  void load(Part& part);
  // Ends the step that began, with or without its results.
  void commit();
  void abandon();

  // The parts that advance states by their accepted drafts. Each is loaded when `run` gets it.
  void replay(const Step& step, const std::function<void(const Part&)>& run);

  void bring_home(const Buffer& state);
  void bring_all_home();

 private:
  enum class Contents { kHosts, kZeros, kNone };

  void pin(const PageRef& state);
  std::size_t slot_for(const PageRef& state, Contents contents);
  void write_back(std::size_t slot);
  // Calls body(tensor, memory) for each array of a host buffer that is this shelf's.
  template <class Body>
  void for_each_array(const Buffer& state, const Body& body) const;

  Device* device_;
  const CacheLayout* layout_;
  std::map<std::size_t, Layer> layers_;
  std::size_t most_drafts_;
  std::size_t most_pieces_;
  SlotTable slots_;
  std::map<const Step::Span*, std::deque<Step::Stretch>> remaining_;
  std::vector<std::pair<PageRef, PageRef>> stand_ins_;  // Each with the state that it will become.
};

}  // namespace cairn::gpu
