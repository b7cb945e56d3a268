#include "rdcp/session/landmarks.hpp"

namespace rdcp::session {
namespace {

Error replaced(const std::string& end) {
  return Error(Status::partial, "not resuming")
      .because(end + " is no longer the directory that it was")
      .hint("see that its file system is mounted, before you run the command again");
}

}  // namespace

void Landmarks::see(const wire::Begin& begin) {
  for (const wire::Landmark& now : begin.landmarks) {
    if (latest_.sources.size() < wire::kMaxListItems) latest_.sources.emplace(now.name, now);
    const auto found = earlier_.sources.find(now.name);
    if (found == earlier_.sources.end()) continue;
    // A directory that is made anew often gets the number of the one that was removed.
    if (found->second.inode != now.inode || found->second.birth != now.birth) {
      throw replaced("a source");
    }
  }
}

void Landmarks::see(const wire::Ready& ready) {
  if (ready.landmark == 0) return;
  latest_.destination = ready.landmark;
  if (earlier_.destination != 0 && earlier_.destination != ready.landmark) {
    throw replaced("the destination");
  }
}

}  // namespace rdcp::session
