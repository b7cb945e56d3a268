#pragma once

#include <set>

#include "rdcp/base/mailbox.hpp"
#include "rdcp/engine/file_pool.hpp"
#include "rdcp/fs/data_file.hpp"
#include "rdcp/fs/directory_cache.hpp"
#include "reporter.hpp"

namespace rdcp::engine {

// How one end shares out the descriptors that it may open.
struct Budget {
  explicit Budget(const wire::Job& job);

  std::size_t threads;
  std::size_t cached_directories;
  std::size_t large_files;  // each takes three
  std::size_t sync_batch;   // for each thread
};

// Small files in flight at one end: enough to give every thread of a wide pool a pack.
constexpr std::uint64_t kSmallFileBytes = 32 * kMiB;

// What the parts of one end share. `channel` and `reporter` belong to the control thread; the rest
// may be used from any.
struct Context : Pinned {
  Context(wire::Channel& control, wire::Job assigned);

  // Runs `event` on the control thread. If it throws, the end fails.
  void post(std::function<void()> event) { events.post(std::move(event)); }
  void fail(Error error);
  // Tells the user of a fallback, once for each distinct operation.
  void notify(Error notice);

  wire::Channel& channel;
  const wire::Job job;
  const Budget budget;
  Reporter reporter;
  std::set<std::string> noticed;
  Mailbox<std::function<void()>> events;
  fs::DirectoryCache directories;
  fs::Metadata metadata;
  fs::DirectPolicy direct;
  FilePool pool;
};

}  // namespace rdcp::engine
