#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>

namespace rdcp::transfer {

// Keeps entries that differ at the source from ending in one inode of the destination. With
// --inplace that inode may be a file with several names, and with -K a directory that links lead
// to. An inode serves either one entry that changes it, or any number that leave it as it is.
class InodeUsers {
 public:
  struct Use {
    std::uint64_t user = 0;  // a hash of the entry's path
    bool exclusive = false;

    bool operator==(const Use&) const = default;
  };

  explicit InodeUsers(std::pmr::memory_resource* tables) : first_uses_(tables) {}

  // An entry that is examined again gets the same answer again.
  bool admit(std::uint64_t device, std::uint64_t inode, Use use) {
    const Use& first = first_uses_.try_emplace({device, inode}, use).first->second;
    return first == use || (!first.exclusive && !use.exclusive);
  }

 private:
  std::pmr::map<std::pair<std::uint64_t, std::uint64_t>, Use> first_uses_;
};

}  // namespace rdcp::transfer
