#pragma once

#include <unordered_map>

#include "rdcp/transfer/comparer.hpp"

namespace rdcp::transfer {

// The part of the Receiver that lets a complete file take its name only when it is durable and,
// with --verify, has been read back. So a name never stands for data that a rerun would wrongly
// skip.
//
//   complete ─► (synced with its group) ─► (verified) ─► published
//                                              └─it differs─► removed, and sent again
class Publisher : NonCopyable {
 public:
  struct Events {
    std::function<void(const Incoming& file, bool published)> over;
    std::function<void(Incoming file)> send_again;
  };

  // A file is reported when this many copies of it have differed from the source.
  static constexpr std::uint32_t kMostMismatches = 3;

  // `run` is the run's number in the names of partial files.
  Publisher(DestinationActions& actions, Comparer& comparer, const wire::CopyOptions& options,
            std::uint64_t run, Events events)
      : actions_(actions),
        comparer_(comparer),
        options_(options),
        run_(run),
        events_(std::move(events)) {}

  void add(Incoming file, const Stored& stored);
  void group_synced();
  void published(const std::vector<Stored>& files);

  // Call this at each heartbeat, so that no file waits long for its group to fill.
  void beat() { beats_waited_ += unsynced_.empty() ? 0 : 1; }
  // `more_is_coming` says that other files are on their way to join the group.
  void advance(bool more_is_coming);
  // Starts a sync. The Receiver calls it for the directories, which finish after their files.
  void sync_the_rest();
  bool syncing() const { return sync_under_way_; }

 private:
  enum class Next : std::uint8_t { publish, send_again, give_up };
  struct Judged {
    Incoming file;
    Next next = Next::publish;
  };

  void check(Incoming file, bool hidden);
  void hear(Incoming file, bool hidden, const Comparer::Answer& answer);
  void queue(Incoming file, Next next);

  DestinationActions& actions_;
  Comparer& comparer_;
  const wire::CopyOptions& options_;
  std::uint64_t run_;
  Events events_;

  std::vector<Incoming> unsynced_;
  std::vector<Incoming> being_synced_;
  bool sync_under_way_ = false;
  std::uint32_t beats_waited_ = 0;
  std::vector<wire::Number> unsent_;
  std::unordered_map<wire::Number, Judged> judged_;
};

// The report of a file that does not pass --verify.
Error verification_failure(const Incoming& file, std::string cause, std::string remedy = "");

}  // namespace rdcp::transfer
