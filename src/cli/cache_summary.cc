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

bool is_quantised(LayerTypes types) {
  return describe(types.keys).family != CacheFamily::kFloat ||
         describe(types.values).family != CacheFamily::kFloat;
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

std::string group_id(const Program& program) {
  std::size_t layer = 0;
  for (const Op& each : program.ops) {
    if (std::holds_alternative<op::Attention>(each)) {
      break;
    }
    layer += std::holds_alternative<op::DeltaNet>(each) ? 1 : 0;
  }
  return fmt::format("full@l{}", layer);
}

std::string describe_tail(const Program& program, const CacheLayout& layout) {
  const CacheSettings& settings = layout.settings();
  std::string text = fmt::format("{}: {} tokens requested, {} effective", group_id(program),
                                 settings.tail_tokens, layout.effective_tail());
  if (settings.tail_type && layout.effective_tail() > 0) {
    text += fmt::format(", in {}", describe(*settings.tail_type).name);
  }
  if (layout.tail_covers_context()) {
    text += "; it covers the context, so nothing is quantised";
  } else if (settings.tail_tokens > 0 && std::ranges::none_of(settings.layers, is_quantised)) {
    text += "; nothing is quantised, so no tail is needed";
  }
  return text;
}

void log_cache(const Program& program, const CacheLayout& layout) {
  spdlog::info("cache: {}", name_types(layout.settings()));
  spdlog::info("tail of {}", describe_tail(program, layout));
}

}  // namespace cairn
