#pragma once

#include <map>

#include "rdcp/wire/files.hpp"

namespace rdcp::session {

// The directories that a copy first found at its two ends. A host that has restarted may have a
// bare mount point in the place of one, and a retry would then mirror an empty source, or move
// files on to the wrong disk. Device numbers are not compared, as they change with a restart.
class Landmarks {
 public:
  // Both throw if an earlier connection found another in its place. One that is missing is an
  // error of the usual kind.
  void see(const wire::Begin& begin);
  void see(const wire::Ready& ready);
  void reconnect() { earlier_ = latest_; }

 private:
  struct Seen {
    std::map<std::uint64_t, wire::Landmark> sources;
    std::uint64_t destination = 0;
  };

  Seen earlier_;
  Seen latest_;
};

}  // namespace rdcp::session
