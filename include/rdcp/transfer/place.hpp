#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

namespace rdcp::transfer {

struct Place;
using PlacePtr = std::shared_ptr<const Place>;

// A directory, named by the way to it. That never changes, so any thread may hold one.
struct Place {
  Place(PlacePtr above, std::string own_name, bool may_be_link = false)
      : parent(std::move(above)), name(std::move(own_name)), follow(may_be_link) {}

  const PlacePtr parent;
  // One component. Without a parent it is a path from the user, and links in it are followed.
  const std::string name;
  const bool follow;  // the user allows this component to be a link

  // What has been found out about a directory of the destination, to spare the work next time.
  mutable std::atomic<bool> way_is_durable = false;  // its name, and those of all above it
  mutable std::atomic<int> overlap = -1;  // with the sources, as fs::SourceGuard has found it
  mutable std::atomic<int> inherited_permissions = -1;  // as fs::HiddenNames has found them
};

PlacePtr make_place(PlacePtr parent, std::string name, bool follow = false);

// For messages only: files are reached through directory descriptors.
std::string full_path(const Place& directory, std::string_view name = {});
// The same, without the path that the user gave.
std::string relative_path(const Place& directory, std::string_view name);

}  // namespace rdcp::transfer
