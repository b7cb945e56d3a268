#include "landmarks.hpp"

namespace rdcp::cli {
namespace {

Error replaced(const std::string& end) {
  return Error(Status::partial, "not resuming")
      .because(end + " is no longer the directory that it was")
      .hint("see that its file system is mounted, before you run the command again");
}

}  // namespace

void Landmarks::see(const wire::Begin& begin) {
  std::vector<std::uint64_t>& sources = latest_.sources.emplace();
  for (const wire::Identity& source : begin.sources) sources.push_back(source.inode);
  if (earlier_.sources && earlier_.sources != sources) throw replaced("a source");
}

void Landmarks::see(const wire::Ready& ready) {
  if (ready.destination.inode != 0) latest_.destination = ready.destination.inode;
  if (earlier_.destination && earlier_.destination != ready.destination.inode) {
    throw replaced("the destination");
  }
}

}  // namespace rdcp::cli
