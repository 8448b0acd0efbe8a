#include "gpu/segments.h"

#include <algorithm>
#include <array>
#include <set>
#include <variant>

#include "base/error.h"

namespace cairn::gpu {
namespace {

// An op that changes only a part of a value, or adds to it, also reads it.
struct Access {
  std::vector<Value> reads;
  std::vector<Value> writes;
};

struct AccessOf {
  const Program& program;

  Access operator()(const op::Embed& op) const { return {{}, {op.output}}; }
  Access operator()(const op::RmsNorm& op) const { return {{op.input}, {op.output}}; }
  Access operator()(const op::Add& op) const { return {{op.input, op.output}, {op.output}}; }
  Access operator()(const op::Copy& op) const {
    const bool is_whole = op.count == program.widths[op.output.index];
    return {{op.input, is_whole ? op.input : op.output}, {op.output}};
  }
  Access operator()(const op::Gate& op) const { return {{op.gate, op.output}, {op.output}}; }
  Access operator()(const op::SoftCap& op) const { return {{op.value}, {op.value}}; }
  Access operator()(const op::Linear& op) const {
    Access access{{op.input}, {}};
    for (const op::Linear::Projection& projection : op.projections) {
      access.reads.push_back(projection.accumulate ? projection.output : op.input);
      access.writes.push_back(projection.output);
    }
    return access;
  }
  Access operator()(const op::GatedLinear& op) const { return {{op.input}, {op.output}}; }
  Access operator()(const op::Experts& op) const {
    return {{op.input, op.scores, op.accumulate ? op.output : op.input}, {op.output}};
  }
  Access operator()(const op::Attention& op) const {
    Access access = op.reads() ? Access{{op.query}, {op.output}} : Access{};
    if (op.stores()) {
      access.reads.insert(access.reads.end(), {op.key, op.value});
    }
    if (op.reads() && op.is_sparse()) {
      access.reads.push_back(op.blocks);
    }
    return access;
  }
  Access operator()(const op::DeltaNet& op) const {
    return {{op.qkv, op.gate, op.alpha, op.beta}, {op.output}};
  }
  Access operator()(const op::Delay& op) const { return {{op.input}, {op.output}}; }
  Access operator()(const op::Recall& op) const { return {{}, {op.output}}; }
  Access operator()(const op::SpanConvolution& op) const {
    return {{op.input, op.dynamic}, {op.output}};
  }
  Access operator()(const op::KeepOutputs& op) const { return {op.values, op.values}; }
  Access operator()(const op::EmbedNgrams& op) const { return {{}, {op.output}}; }
  Access operator()(const op::SelectBlocks& op) const {
    return op.heads > 0 ? Access{{op.query, op.key}, {op.output}} : Access{{op.key}, {}};
  }
  Access operator()(const op::CausalConvolution& op) const { return {{op.input}, {op.output}}; }
  Access operator()(const op::NormStreams& op) const { return {{op.input}, {op.output}}; }
  Access operator()(const op::SumStreams& op) const { return {{op.input}, {op.output}}; }
  Access operator()(const op::SpreadStreams& op) const {
    return {{op.input, op.gates, op.accumulate ? op.output : op.input}, {op.output}};
  }
  Access operator()(const op::MatchStreams& op) const { return {{op.left, op.right}, {op.output}}; }
};

template <class... Kinds>
bool is_any(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

// Each op's, without reads of what nothing has written yet.
std::vector<Access> list_accesses(const Program& program) {
  std::vector<Access> accesses;
  std::set<std::size_t> written;
  for (const Op& op : program.ops) {
    Access& access = accesses.emplace_back(std::visit(AccessOf{program}, op));
    std::erase_if(access.reads, [&](Value value) { return !written.contains(value.index); });
    if (is_any<op::KeepOutputs>(op)) {
      written.clear();
      access.writes = access.reads;
    }
    for (const Value value : access.writes) {
      written.insert(value.index);
    }
  }
  return accesses;
}

// The first op of the final norm and the logits.
std::size_t head_start(const Program& program) {
  const std::size_t last_layer = program.layer_starts.empty() ? 0 : program.layer_starts.back();
  std::size_t start = program.ops.size();
  for (std::size_t index = start; index-- > last_layer;) {
    const Op& any = program.ops[index];
    const auto* linear = std::get_if<op::Linear>(&any);
    if (linear != nullptr && linear->projections.front().output.index == program.logits.index) {
      start = index;
    } else if (start == index + 1 && is_any<op::RmsNorm, op::KeepOutputs>(any)) {
      start = index;
      if (is_any<op::RmsNorm>(any)) {
        break;
      }
    }
  }
  return start;
}

std::size_t layer_of(const Program& program, std::size_t index) {
  const auto later = std::ranges::upper_bound(program.layer_starts, index);
  return std::max<std::size_t>(1, static_cast<std::size_t>(later - program.layer_starts.begin())) -
         1;
}

// These read what only the host has: the file, the state of a drafter or a convolution, and the
// pages of sparse attention, of which a query reads too few to be worth a copy on the device.
bool needs_host(const Op& any) {
  const auto* attention = std::get_if<op::Attention>(&any);
  return is_any<op::Embed, op::EmbedNgrams, op::Delay, op::Recall, op::CausalConvolution,
                op::SelectBlocks>(any) ||
         (attention != nullptr && attention->is_sparse());
}

std::vector<Place> place_ops(const Program& program, const Placement& placement) {
  const auto is_known = [&](Place place) { return !place || *place < placement.devices.size(); };
  if (placement.layers.size() != program.layer_starts.size() || !is_known(placement.head) ||
      !std::ranges::all_of(placement.layers, is_known)) {
    fail(ErrorCode::kInvalidArgument, "the placement does not fit a model of {} layers",
         program.layer_starts.size());
  }
  const std::size_t head = placement.layers.empty() ? 0 : head_start(program);
  std::vector<Place> places;
  for (std::size_t index = 0; index < program.ops.size(); ++index) {
    const Op& any = program.ops[index];
    const std::size_t layer = layer_of(program, index);
    const bool stays = needs_host(any) ||
                       (is_any<op::Experts>(any) && layer < placement.cpu_expert_layers) ||
                       (is_any<op::Attention, op::DeltaNet>(any) && placement.cache_on_cpu);
    places.push_back(stays ? Place() : (index >= head ? placement.head : placement.layers[layer]));
  }
  return places;
}

}  // namespace

Placement place_side(const Program& side, const Placement& placement) {
  Placement placed = placement;
  placed.head = placement.draft_on_cpu ? Place() : placement.head;
  placed.layers.assign(side.layer_starts.size(), placed.head);
  // As if its layers came after the model's.
  placed.cpu_expert_layers -= std::min(placed.cpu_expert_layers, placement.layers.size());
  return placed;
}

std::vector<Segment> cut_segments(const Program& program, const Placement& placement) {
  const std::vector<Place> places = place_ops(program, placement);
  std::vector<Segment> segments;
  bool kept = false;
  for (std::size_t index = 0; index < places.size(); ++index) {
    if (segments.empty() || segments.back().place != places[index]) {
      segments.push_back({places[index], index, index, kept, kept, {}, {}});
    }
    kept = kept || is_any<op::KeepOutputs>(program.ops[index]);
    segments.back().end_op = index + 1;
    segments.back().ends_kept = kept;
  }

  const std::vector<Access> accesses = list_accesses(program);
  std::set<std::size_t> live = {program.logits.index,
                                program.features.value_or(program.logits).index};
  for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
    std::set<std::size_t> needed;
    for (std::size_t index = segment->end_op; index-- > segment->first_op;) {
      for (const Value value : accesses[index].writes) {
        if (live.erase(value.index) > 0) {
          segment->outputs.push_back(value);
        }
        needed.erase(value.index);
      }
      for (const Value value : accesses[index].reads) {
        needed.insert(value.index);
      }
    }
    for (const std::size_t value : needed) {
      segment->inputs.push_back({value});
    }
    live.merge(needed);
  }
  return segments;
}

Program host_program(const Program& program, const Placement& placement) {
  const std::vector<Place> places = place_ops(program, placement);
  Program host = program;
  host.ops.clear();
  host.layer_starts.clear();
  for (std::size_t index = 0; index < places.size(); ++index) {
    if (!places[index]) {
      host.ops.push_back(program.ops[index]);
    }
  }
  for (Program& side : host.sides) {
    side = host_program(side, place_side(side, placement));
  }
  return host;
}

std::string describe_op(const Program& program, std::size_t index) {
  static constexpr std::array<const char*, std::variant_size_v<Op>> kNames = {
      "embedding",
      "norm",
      "sum",
      "copy",
      "gate",
      "soft cap",
      "projection",
      "gated projection",
      "experts",
      "attention",
      "delta net",
      "delay",
      "recall",
      "convolution",
      "choice of outputs",
      "n-gram embedding",
      "indexer",
      "convolution",
      "norm of the streams",
      "sum of the streams",
      "spread to the streams",
      "match of the streams"};
  const char* name = kNames[program.ops[index].index()];
  return index >= head_start(program)
             ? fmt::format("the {} of the output layer", name)
             : fmt::format("the {} of layer {}", name, layer_of(program, index));
}

}  // namespace cairn::gpu
