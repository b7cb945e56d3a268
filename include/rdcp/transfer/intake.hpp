#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "rdcp/transfer/destination.hpp"

namespace rdcp::transfer {

// The part of the Receiver that takes regular files from needed to stored. A want is a grant: it
// goes out only when there is memory for the small file, or an open partial file for the large one.
//
//   small:  queued ─Want─► awaited ─pack─► storing
//   large:  queued ─► opening ─Want─► awaited ─filled, and a Word for each want─► storing
//
// If the Sender's word is that the file changed, its partial file is discarded, and then it is
// queued again as a new attempt.
class Intake : Pinned {
 public:
  // No action may call back before it returns.
  class Actions {
   public:
    virtual void send(wire::Frame frame) = 0;
    virtual void report(Error problem) = 0;
    // Writes and commits small files. Answered by pack_stored().
    virtual void store(std::vector<PackedFile> files, std::shared_ptr<const Bytes> payload) = 0;
    // Makes the partial file, and lets the lanes write to it. Answered by opened().
    virtual void open(IncomingFile file) = 0;
    // Gives the partial file its name. Answered by committed().
    virtual void commit(wire::Number file) = 0;
    // Removes it. Answered by discarded().
    virtual void discard(wire::Number file) = 0;

   protected:
    ~Actions() = default;
  };

  struct Limits {
    std::size_t open_files = 1;
    std::size_t small_files = 1;
    std::uint64_t small_bytes = 0;  // one file is always allowed
  };

  // Told once of each file that was added, with its last attempt.
  using Outcome = std::function<void(const IncomingFile& file, bool stored)>;

  // A file that changes under this many readings is reported.
  static constexpr std::uint32_t kMaxAttempts = 3;

  Intake(Actions& actions, Limits limits, Outcome outcome)
      : actions_(actions), limits_(limits), outcome_(std::move(outcome)) {}

  void add(IncomingFile file);
  void lanes_ready(std::uint32_t chunk_bytes);
  void hear(const wire::Word& word);

  // From the lanes.
  void pack_arrived(const Pack& pack);
  void filled(wire::Number file, std::uint32_t attempt);
  void damaged(const wire::ChunkHeader& header);

  // From the file pool.
  void pack_stored(const std::vector<Stored>& files, std::uint64_t payload_bytes);
  void opened(const Stored& file, bool may_map);
  void committed(const Stored& file);
  void discarded(wire::Number file);

  void advance();
  bool idle() const { return files_.empty(); }

 private:
  enum class Stage : std::uint8_t { queued, opening, awaited, storing, discarding };

  struct Needed {
    IncomingFile file;
    Stage stage = Stage::queued;
    bool filled = false;
    bool given_up = false;
    std::uint32_t words_due = 0;
    std::uint32_t resends = 0;
  };

  bool is_small(const Needed& needed) const { return needed.file.entry.size <= chunk_bytes_; }
  Needed* find_awaited(wire::Number file, std::uint32_t attempt);
  void queue(Needed& needed);
  void want(Needed& needed, wire::Want want);
  void note_next_attempt(Needed& needed, const wire::Word& word);
  void retry_or_end(Needed& needed);
  void commit_if_whole(Needed& needed);
  void return_grant(const Needed& needed);
  void end(wire::Number file, bool stored);
  void end(const Stored& result);
  void grant_small_files();

  Actions& actions_;
  Limits limits_;
  Outcome outcome_;
  std::uint32_t chunk_bytes_ = 0;

  std::unordered_map<wire::Number, Needed> files_;
  std::deque<wire::Number> small_;
  std::deque<wire::Number> large_;  // and, until the chunk size is known, all the rest
  wire::Wants unsent_;

  std::size_t open_files_ = 0;
  std::size_t granted_files_ = 0;
  std::uint64_t granted_bytes_ = 0;
  std::uint64_t payload_bytes_ = 0;
};

}  // namespace rdcp::transfer
