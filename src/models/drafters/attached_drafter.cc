#include "models/drafters/attached_drafter.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace cairn {

std::string_view drafter_name(DrafterKind kind) {
  constexpr std::array kNames = {"draft-mtp", "draft-eagle3", "draft-dflash", "draft-dspark"};
  return kNames.at(static_cast<std::size_t>(kind));
}

bool has_mtp_head(const ModelFile& /*file*/) {
  return false;
}

std::optional<DrafterKind> sidecar_kind(const ModelFile& /*file*/) {
  return std::nullopt;
}

AttachedDrafter attach_drafter(Program& /*target*/, const ModelFile& /*file*/,
                               const RopeOverrides& /*rope*/, DrafterKind kind,
                               const ModelFile* /*sidecar*/) {
  fail(ErrorCode::kUnsupported, "{} is not recorded yet", drafter_name(kind));
}

}  // namespace cairn
