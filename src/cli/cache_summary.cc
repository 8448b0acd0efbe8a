#include "cli/cache_summary.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <variant>
#include <vector>

namespace cairn {
namespace {

std::string name_pair(LayerTypes types) {
  const std::string_view keys = describe(types.keys).name;
  return types.keys == types.values ? std::string(keys)
                                    : fmt::format("{}/{}", keys, describe(types.values).name);
}

}  // namespace

std::string name_type(const CacheSettings& settings, Side side) {
  const auto member = side == Side::kKeys ? &LayerTypes::keys : &LayerTypes::values;
  const CacheType first = settings.layers.front().*member;
  const bool alike =
      std::ranges::count(settings.layers, first, member) == std::ssize(settings.layers);
  return std::string(alike ? describe(first).name : "mixed");
}

std::string name_types(const CacheSettings& settings) {
  const std::vector<LayerTypes>& layers = settings.layers;
  std::vector<std::string> parts;
  for (auto layer = layers.begin(); layer != layers.end(); ++layer) {
    if (std::ranges::find(layers, *layer) == layer) {
      const auto count = std::ranges::count(layers, *layer);
      parts.push_back(
          fmt::format("{} in {} layer{}", name_pair(*layer), count, count == 1 ? "" : "s"));
    }
  }
  return parts.size() == 1 ? name_pair(layers.front()) : fmt::to_string(fmt::join(parts, ", "));
}

std::string_view group_role(const PageGroup& group) {
  return group.window > 0 ? "swa" : "full";
}

std::string group_id(const Program& program, const PageGroup& group) {
  std::size_t layer = 0;
  for (const Op& each : program.ops) {
    const auto* attention = std::get_if<op::Attention>(&each);
    if (attention != nullptr && std::ranges::count(group.layers, attention->kv_layer) > 0) {
      break;
    }
    const bool is_layer =
        attention != nullptr ? !attention->kv.drafts : std::holds_alternative<op::DeltaNet>(each);
    layer += is_layer ? 1 : 0;
  }
  return fmt::format("{}@l{}", group_role(group), layer);
}

std::vector<std::string> describe_tails(const Program& program, const CacheLayout& layout) {
  std::vector<std::string> lines;
  for (const PageGroup& group : layout.own_groups()) {
    std::string text =
        fmt::format("{}: {} tokens requested, {} effective", group_id(program, group),
                    group.requested_tail, group.effective_tail);
    if (group.effective_tail > 0) {
      text += fmt::format(", in {}", describe(group.tail_type).name);
    }
    if (group.is_plain) {
      text += fmt::format("; it covers the {}, so nothing is quantised",
                          group.effective_tail == group.window ? "window" : "context");
    } else if (group.requested_tail > 0 && group.effective_tail == 0) {
      text += "; nothing is quantised, so no tail is needed";
    }
    lines.push_back(std::move(text));
  }
  return lines;
}

void log_cache(const Program& program, const CacheLayout& layout) {
  spdlog::info("cache: {}", name_types(layout.settings()));
  for (const std::string& line : describe_tails(program, layout)) {
    spdlog::info("tail of {}", line);
  }
}

}  // namespace cairn
