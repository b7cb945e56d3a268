#pragma once

#include "rdcp/wire/files.hpp"

namespace rdcp::cli {

// The directories that a copy first found at its two ends. A host that has restarted may have a
// bare mount point in the place of one, and a retry would then mirror an empty source, or move
// files on to the wrong disk. Only inode numbers are compared, as devices' change with a restart.
class Landmarks {
 public:
  // Both throw if an earlier connection found others.
  void see(const wire::Begin& begin);
  void see(const wire::Ready& ready);
  void reconnect() { earlier_ = latest_; }

 private:
  struct Seen {
    std::optional<std::vector<std::uint64_t>> sources;
    std::optional<std::uint64_t> destination;
  };

  Seen earlier_;
  Seen latest_;
};

}  // namespace rdcp::cli
