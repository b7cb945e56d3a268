#pragma once

#include <map>
#include <memory_resource>
#include <tuple>

#include "rdcp/transfer/destination.hpp"

namespace rdcp::transfer {

// Returns a hash of what tells one hard-linked source from another, or 0 if the entry has no inode.
std::uint64_t version_of(const wire::Entry& entry);

// The part of the Receiver that implements -H. A source's first name, the leader, is copied. The
// others follow: they wait, and are linked to it. A source is forgotten once all have been seen.
class HardLinks {
 public:
  // With `follows_links`, as for -L, a source may be met under more names than it has, so none is
  // forgotten.
  HardLinks(std::pmr::memory_resource* tables, bool follows_links)
      : follows_links_(follows_links), groups_(tables) {}

  // Call this for each entry as it is listed. It sets `item.follower` on a source's later names.
  void note(Incoming& item);
  // Both return the followers that can now be examined. If a leader has no usable copy, one of its
  // followers takes its place.
  std::vector<Incoming> follow(Incoming follower);
  std::vector<Incoming> ended(const Incoming& item, std::optional<Leader> copy);

 private:
  // The key includes the size and mtime, because a removed file's inode number is reused.
  using Key = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t, std::int64_t, std::uint32_t>;

  struct Group {
    wire::Number leading = 0;  // the entry that is being copied, if any
    PlacePtr directory;        // of the leader, once there is one
    std::pmr::string name;
    bool rewritten = false;
    std::uint64_t run = 0;
    std::uint64_t unseen = 0;
    std::uint64_t on_the_way = 0;  // followers that are listed, but have not reached follow()
    std::vector<Incoming> waiting;
  };

  static Key key_of(const wire::Entry& entry);
  std::vector<Incoming> dispatch(Key key);

  bool follows_links_;
  std::pmr::map<Key, Group> groups_;
  std::map<wire::Number, Key> leaders_;
};

}  // namespace rdcp::transfer
