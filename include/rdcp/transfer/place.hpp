#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace rdcp::transfer {

struct Place;
using PlacePtr = std::shared_ptr<const Place>;

// A directory, named by the way to it. Immutable, so any thread may hold one.
struct Place {
  PlacePtr parent;
  // One component. Without a parent it is a path from the user, and links in it are followed.
  std::string name;
  bool follow = false;  // the user allows this component to be a link
};

PlacePtr make_place(PlacePtr parent, std::string name, bool follow = false);

// For messages only: files are reached through directory descriptors.
std::string full_path(const Place& directory, std::string_view name = {});
// The same, without the path that the user gave.
std::string relative_path(const Place& directory, std::string_view name);

}  // namespace rdcp::transfer
