#include "rdcp/transfer/place.hpp"

#include <vector>

namespace rdcp::transfer {
namespace {

std::string join(const Place& directory, std::string_view name, bool with_root) {
  std::vector<std::string_view> parts;
  if (!name.empty()) parts.push_back(name);
  for (const Place* place = &directory; place != nullptr; place = place->parent.get()) {
    if (place->parent || (with_root && place->name != ".")) parts.push_back(place->name);
  }
  std::string path;
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (!path.empty() && !path.ends_with('/')) path += '/';
    path += *part;
  }
  return path.empty() ? "." : path;
}

}  // namespace

PlacePtr make_place(PlacePtr parent, std::string name, bool follow) {
  return std::make_shared<const Place>(std::move(parent), std::move(name), follow);
}

std::string full_path(const Place& directory, std::string_view name) {
  return join(directory, name, true);
}

std::string relative_path(const Place& directory, std::string_view name) {
  return join(directory, name, false);
}

}  // namespace rdcp::transfer
