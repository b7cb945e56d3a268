#pragma once

#include <set>

#include "rdcp/base/mailbox.hpp"
#include "rdcp/base/spill.hpp"
#include "rdcp/engine/end.hpp"
#include "rdcp/engine/file_pool.hpp"
#include "rdcp/fs/data_file.hpp"
#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/transfer/filter.hpp"
#include "reporter.hpp"

namespace rdcp::engine {

// How one end shares out the descriptors that it may open.
struct Budget {
  Budget(const wire::Job& job, const Environment& environment);

  std::size_t threads;
  std::size_t cached_directories;
  std::size_t large_files;  // each takes three descriptors
  std::size_t sync_batch;   // for each thread
};

// The bytes of small files in flight at one end: enough to give every thread of a wide pool a pack.
constexpr std::uint64_t kSmallFileBytes = 32 * kMiB;

// Holds the sources and filter rules, which arrive before the Job, and the memory for all tables
// that grow with the tree.
struct Tables : NonCopyable {
  static constexpr std::size_t kBytesBeforeSpilling = 16 * kMiB;

  explicit Tables(int spill_file)
      : spill(kBytesBeforeSpilling, spill_file,
              [this](Error notice) { notices.post(std::move(notice)); }) {}

  Mailbox<Error> notices;
  Spill spill;
  Strings sources{spill.memory()};
  std::vector<std::string> rules;
};

// What the parts of one end share. `channel`, `reporter` and `counts_are_due` belong to the control
// thread; the rest may be used from any.
struct Context : NonCopyable {
  Context(wire::Channel& control, wire::Job assigned, Tables& given,
          const Environment& own_environment);

  // Runs `event` on the control thread. If it throws, the end fails.
  void post(std::function<void()> event) { events.post(std::move(event)); }
  // Does `work` in the file pool, and hands its result to `then` on the control thread.
  void in_pool(auto work, auto then) {
    pool.submit([this, work = std::move(work), then = std::move(then)] {
      post([then, result = work()]() mutable { then(std::move(result)); });
    });
  }
  fs::Progress progress() {
    return [this](const auto& directory, const auto& name) { pool.working_on(directory, name); };
  }
  // Sends a report from a pool thread. Blocks while the user is slow to read the output.
  void report_from_pool(auto report) {
    wait_for_reader();
    post([this, report = std::move(report)] { reporter.add(report); });
  }
  void wait_for_reader();
  void fail(Error error);
  // Tells the user of a fallback, once for each distinct operation.
  void notify(Error notice);

  wire::Channel& channel;
  const Environment& environment;
  const wire::Job job;
  const Strings& sources;
  const transfer::Filter filter;
  const std::shared_ptr<Shortcut> shortcut;  // only in a local copy
  const Budget budget;
  Spill& tables;
  Reporter reporter;
  bool counts_are_due = false;  // send the counts without waiting for the next heartbeat
  std::atomic<bool> reader_is_behind = false;
  std::atomic<bool> waiting_for_pipe = false;  // the user's pipe may stay idle for ever
  Throttle sending_throttle;
  Throttle receiving_throttle;  // only rdcpd limits what it receives
  std::set<std::string> noticed;
  Mailbox<std::function<void()>> events;
  fs::DirectoryCache directories;
  fs::Metadata metadata;
  fs::DirectPolicy direct;
  FilePool pool;
};

}  // namespace rdcp::engine
