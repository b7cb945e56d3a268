#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "rdcp/fs/reader.hpp"
#include "rdcp/wire/lanes.hpp"

namespace rdcp::engine {

// A range of a large file on its way out. The last lane to let go of it has made the last read.
struct Stream {
  transfer::SourceFile file;
  wire::Want want;
  fs::Reader::Opened opened;
  bool sparse = false;              // its holes are named, and not sent
  std::atomic<int> read_error = 0;  // as Reader::check takes it
};

// A pack; or a run, which is consecutive chunks of a stream for one lane; or with neither, a chunk
// of filler.
struct Work {
  std::shared_ptr<fs::Reader::Pack> pack;
  std::shared_ptr<Stream> stream;
  Range run;
};

// All that the sending lanes share. A lane takes work when it has room, so a faster one takes more.
class WorkQueue : Pinned {
 public:
  explicit WorkQueue(const wire::LanePlan& plan) : plan_(plan) {}

  // New lanes may have other windows than those before them, which are all gone by then.
  void follow(const wire::LanePlan& plan);
  void add(std::shared_ptr<fs::Reader::Pack> pack);
  void add(std::shared_ptr<Stream> stream);
  // For a speed test: while it is on, there is always filler to take.
  void set_filling(bool on);
  // If there is nothing, `bell` is rung when there is. Packs go first: they are few at any moment,
  // and they keep the receiver's file pool at work.
  std::optional<Work> take(bool runs_too, const Doorbell& bell);
  void forget(const Doorbell& bell);

 private:
  void wake();

  wire::LanePlan plan_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<fs::Reader::Pack>> packs_;
  std::deque<Work> streams_;  // each with what is left of it
  bool filling_ = false;
  std::vector<const Doorbell*> waiting_;
};

}  // namespace rdcp::engine
