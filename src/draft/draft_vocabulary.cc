#include "draft/draft_vocabulary.h"

#include <algorithm>

#include "base/error.h"

namespace cairn {
namespace {

constexpr std::size_t kMostPadding = 128;
constexpr std::size_t kFirstCompared = 5;

}  // namespace

void check_draft_vocabulary(const ModelFile& target, const ModelFile& draft) {
  const auto& ours = target.metadata().texts("tokenizer.ggml.tokens");
  const auto& theirs = draft.metadata().texts("tokenizer.ggml.tokens");
  const auto refuse = [&](const std::string& difference) {
    fail(ErrorCode::kInvalidArgument,
         "the draft model {} has the wrong vocabulary: {}; use one of the target's family",
         draft.path().string(), difference);
  };
  const std::size_t common = std::min(ours.size(), theirs.size());
  if (std::max(ours.size(), theirs.size()) > common + kMostPadding) {
    refuse(fmt::format("it has {} tokens, and the target {}", theirs.size(), ours.size()));
  }
  for (std::size_t id = kFirstCompared; id < common; ++id) {
    if (ours[id] != theirs[id]) {
      refuse(fmt::format("its token {} is {:?}, and the target's {:?}", id, theirs[id], ours[id]));
    }
  }
}

}  // namespace cairn
