#include "draft/model_drafter.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "draft/block_drafter.h"
#include "draft/chain_drafter.h"

namespace cairn {
namespace {

constexpr std::size_t kUsualChainTokens = 3;

}  // namespace

MakeDrafter model_drafter(AttachedDrafter attached, std::optional<std::size_t> most_tokens,
                          double least_probability) {
  const std::size_t limit = attached.block ? attached.block->most_drafts() : kMostDraftTokens;
  const std::size_t asked = most_tokens.value_or(attached.block ? limit : kUsualChainTokens);
  SideDrafter::Settings settings = {std::move(attached), std::min(asked, limit), least_probability};
  return [settings = std::move(settings)](Backend& target,
                                          PagePool& pool) -> std::unique_ptr<Drafter> {
    if (settings.attached.block) {
      return std::make_unique<BlockDrafter>(target, pool, settings);
    }
    return std::make_unique<ChainDrafter>(target, pool, settings);
  };
}

}  // namespace cairn
