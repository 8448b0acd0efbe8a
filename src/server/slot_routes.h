#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "prefix/disk/slot_file.h"
#include "server/service.h"

namespace cairn {

struct SlotFiles {
  std::filesystem::path folder;
  SlotFormat format;
};

struct SlotOptions {
  bool listed = true;              // Whether GET /slots answers.
  std::optional<SlotFiles> files;  // Without them, no action does.
};

void add_slot_routes(const Service& service, const SlotOptions& options,
                     std::vector<Route>& routes);

}  // namespace cairn
