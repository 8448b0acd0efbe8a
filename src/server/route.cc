#include "server/route.h"

namespace cairn {

bool has_path(const Route& route, std::string_view path) {
  if (route.path == kEveryPath) {
    return true;
  }
  if (!route.path.ends_with('*')) {
    return route.path == path;
  }
  const std::size_t fixed = route.path.size() - 1;
  return path.size() > fixed && path.starts_with(std::string_view(route.path).substr(0, fixed)) &&
         path.find('/', fixed) == std::string_view::npos;
}

}  // namespace cairn
