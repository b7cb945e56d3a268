#pragma once

#include <map>
#include <memory_resource>
#include <set>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/fs/status.hpp"

namespace rdcp::fs {

// The sending end's record of where its sources are, from which it answers the other end's
// SourceGuard. Any thread may call it. The Errors that it throws may lack a path.
class SourceIndex : NonCopyable {
 public:
  SourceIndex(DirectoryCache& directories, std::pmr::memory_resource* tables)
      : directories_(directories), by_inode_(tables), names_(tables), linked_files_(tables) {}

  // Adds a directory whose contents, at any depth, are sources.
  void add_directory(const transfer::PlacePtr& place, const Stat& status);
  // Adds a source that is not a directory.
  void add_name(const transfer::PlacePtr& holder, std::string_view name);
  // Adds the target of a symbolic link, and each link on the way to it.
  void add_target_of(const std::string& link);
  // Adds a regular file that has other hard links, which may be anywhere.
  void add_linked_file(const Stat& status);

  wire::InodeFilter filter();
  wire::SourceAnswer::Relation answer(const wire::SourceQuery& query);

 private:
  struct Directory {
    transfer::PlacePtr place;
    bool whole = false;
  };
  using Key = std::pair<std::uint64_t, std::uint64_t>;  // the inode, then the device

  void add(const transfer::PlacePtr& place, const Stat& status, bool whole);
  wire::SourceAnswer::Relation answer_for_directory(const wire::SourceQuery& query);
  bool is_linked_file(const wire::Identity& file);

  DirectoryCache& directories_;
  std::mutex mutex_;
  std::pmr::map<Key, Directory> by_inode_;
  std::pmr::set<std::uint64_t> names_;  // hashes; a collision only spares a file needlessly
  std::pmr::set<Key> linked_files_;
  // The directory of the latest add_name(), and its inode number.
  std::pair<transfer::PlacePtr, std::uint64_t> last_holder_;
};

}  // namespace rdcp::fs
