#include "rdcp/fs/directory_cache.hpp"

#include <fcntl.h>

#include "rdcp/base/error.hpp"

namespace rdcp::fs {

DirectoryFd DirectoryCache::open(const transfer::PlacePtr& place) {
  std::vector<const transfer::Place*> way;
  DirectoryFd fd;
  for (const transfer::Place* step = place.get(); step != nullptr; step = step->parent.get()) {
    fd = find(step);
    if (fd) break;
    way.push_back(step);
  }
  if (way.empty()) return fd;

  for (; !way.empty(); way.pop_back()) {
    const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC | (fd ? O_NOFOLLOW : 0);
    Fd next(::openat(fd ? fd->get() : AT_FDCWD, way.back()->name.c_str(), flags));
    if (!next) {
      throw system_error(Status::partial, "cannot open directory").on(full_path(*way.back()));
    }
    fd = std::make_shared<const Fd>(std::move(next));
  }
  keep(place, fd);
  return fd;
}

DirectoryFd DirectoryCache::find(const transfer::Place* place) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(place);
  if (found == index_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found->second);
  return found->second->fd;
}

void DirectoryCache::keep(const transfer::PlacePtr& place, const DirectoryFd& fd) {
  Cached evicted;  // closed after the lock is released
  const std::lock_guard lock(mutex_);
  if (index_.contains(place.get())) return;
  recent_.push_front({place, fd});
  index_[place.get()] = recent_.begin();
  if (recent_.size() <= capacity_) return;
  evicted = std::move(recent_.back());
  index_.erase(evicted.place.get());
  recent_.pop_back();
}

}  // namespace rdcp::fs
