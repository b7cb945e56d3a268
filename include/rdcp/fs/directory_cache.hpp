#pragma once

#include <dirent.h>

#include <functional>
#include <list>
#include <mutex>
#include <unordered_map>

#include "rdcp/base/fd.hpp"
#include "rdcp/transfer/place.hpp"

namespace rdcp::fs {

using DirectoryFd = std::shared_ptr<const Fd>;
// Told of each entry as work on it starts.
using Progress = std::function<void(const transfer::PlacePtr& directory, std::string_view name)>;

// Reads the names in a directory. Its errors have no path.
class NameStream {
 public:
  explicit NameStream(int directory);

  // Null at the end. Never "." or "..".
  const char* next();
  // The last name is known to be of something else.
  bool no_directory() const { return type_ != DT_DIR && type_ != DT_UNKNOWN; }

 private:
  Handle<DIR, closedir> stream_;
  unsigned char type_ = DT_UNKNOWN;
};

// Opens a Place one component at a time, following no link unasked, and keeps the most recently
// used. Any thread may call it. The descriptors are O_PATH: they serve the *at() calls and nothing
// else.
class DirectoryCache : Pinned {
 public:
  explicit DirectoryCache(std::size_t capacity) : capacity_(capacity) {}

  // Throws an Error that costs one file.
  DirectoryFd open(const transfer::PlacePtr& place);

 private:
  struct Cached {
    transfer::PlacePtr place;  // held so that its address, the key, is not reused
    DirectoryFd fd;
  };

  DirectoryFd find(const transfer::Place* place);
  void keep(const transfer::PlacePtr& place, const DirectoryFd& fd);

  std::size_t capacity_;
  std::mutex mutex_;
  std::list<Cached> recent_;
  std::unordered_map<const transfer::Place*, std::list<Cached>::iterator> index_;
};

}  // namespace rdcp::fs
