#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "rdcp/transfer/rules.hpp"

namespace rdcp::transfer {

// A mover is given directories by their paths, in any order. This remembers what it has worked out
// for the recent ones and their ancestors, so that their descriptors stay cached too. Any thread
// may call it.
template <class Directory>
class PathCache : NonCopyable {
 public:
  using Pointer = std::shared_ptr<const Directory>;

  explicit PathCache(Pointer top) : top_(std::move(top)) {}

  // `enter(parent, name)` makes each Directory that is not cached. Throws a protocol error unless
  // `path` is "." or consists of plain names.
  Pointer find(std::string_view path, const auto& enter) {
    Pointer directory = top_;
    for (std::size_t start = 0; path != "." && start <= path.size();) {
      const Key key{directory, path.substr(start, path.find('/', start) - start)};
      start += key.second.size() + 1;
      check_name(key.second);
      directory = cached(key);
      if (!directory) directory = keep(key, enter(*key.first, key.second));
    }
    return directory;
  }

 private:
  using Key = std::pair<Pointer, std::string>;  // the parent, and the name in it
  static constexpr std::size_t kMostCached = 2 * std::size_t{wire::kMaxDepth};

  Pointer cached(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = directories_.find(key);
    return found != directories_.end() ? found->second : nullptr;
  }

  Pointer keep(const Key& key, Pointer directory) {
    const std::lock_guard lock(mutex_);
    if (directories_.size() == kMostCached) directories_.clear();
    return directories_.try_emplace(key, std::move(directory)).first->second;
  }

  const Pointer top_;
  std::mutex mutex_;
  std::map<Key, Pointer> directories_;
};

}  // namespace rdcp::transfer
