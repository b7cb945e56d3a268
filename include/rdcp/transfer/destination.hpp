// What the Receiver asks of the destination's file system, and is told of it.
#pragma once

#include <memory>
#include <memory_resource>
#include <optional>
#include <vector>

#include "rdcp/transfer/place.hpp"
#include "rdcp/wire/chunk.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::transfer {

struct Location {
  PlacePtr directory;
  std::string name;
};

// What an entry's name held when it was examined.
struct Prior {
  bool exists = false;
  bool device = false;   // named by the user as the destination: written to, never replaced
  bool shared = false;   // its other names must keep their content, so it is not written in place
  bool current = false;  // an option keeps it, and it is as the copy would be
  bool old_directory = false;  // an earlier run may have left a partial file in it
  bool keeps_owner = false;    // and group, as it gets a stream, which has neither
  // The mode to end with where the source's is not kept: that of a file which is replaced, or of a
  // directory which had to be made writable.
  std::optional<std::uint32_t> mode;
};

// The copy that the other names of a hard-linked source are linked to.
struct Leader {
  Location location;
  bool rewritten = false;  // by this run, so under its hidden name if updates are delayed
};

// An entry on its way through the Receiver.
struct Incoming {
  wire::Number number = 0;
  std::uint32_t attempt = 0;
  PlacePtr directory;
  wire::Entry entry;
  Prior prior;
  wire::Differences differences = 0;
  // The directories whose file of this name has been compared with the source, and if it matched.
  std::vector<std::pair<PlacePtr, bool>> compared;
  bool follower = false;  // another name of the same source came first
  std::optional<Leader> leader;
  bool relayed = false;
  bool flawed = false;              // its copy has the content, but lacks an attribute
  std::uint32_t mismatches = 0;     // how many of its copies have failed --verify
  std::optional<wire::Sha256> sum;  // once one has passed
};

// The result of examining one entry. All but a regular file's content is made there and then.
struct Finding {
  enum class Outcome : std::uint8_t {
    unchanged,
    attributes,
    created,
    linked,   // to its leader, or to its like under --link-dest
    needed,   // its content must be sent
    compare,  // with the file in `candidate`; then it is examined again
    follows,  // it is examined again once it has a leader
    left,     // an option says to leave it, with all that is in it
    kept,     // a file that -u or --ignore-existing does not replace
    ignored,  // its kind is not copied
    failed,
  };
  Outcome outcome = Outcome::unchanged;
  Prior prior;
  wire::Differences differences = 0;
  PlacePtr candidate;
  Error problem;  // if it failed or was ignored
};

// Where the top directory's entries go.
struct Prepared {
  PlacePtr top;
  std::vector<PlacePtr> bases;  // of --link-dest
  Finding finding;
  std::string rename;  // if not empty, the one entry takes this name
  wire::Identity identity;
  std::vector<Error> notices;
  std::uint64_t landmark = 0;  // as wire::Ready has it
};

// Some entries of one directory.
struct Examination {
  PlacePtr directory;
  std::vector<PlacePtr> bases;  // its counterparts under --link-dest
  bool empty = false;           // this run made the directory, so there is nothing to compare with
  bool by_user = false;         // the one entry has the name that the user gave
  std::vector<Incoming> items;
};

// The checked payload of a chunk of small files.
struct Pack {
  std::vector<wire::Extent> extents;
  std::shared_ptr<const Bytes> payload;
  std::vector<wire::Sha256> sums;  // only in a broadcast
};

struct PackedFile {
  Incoming file;
  ByteView data;  // within the pack's payload
};

struct Stored {
  wire::Number number = 0;
  std::optional<Error> problem;
  bool flawed = false;    // the problem cost only an attribute
  bool hidden = false;    // it is complete, and waits for the Publisher to give it its name
  bool unsynced = false;  // it will be durable after the next sync of the group

  bool failed() const { return problem && !flawed; }
};

// A complete file that the Publisher has judged.
struct Verdict {
  Incoming file;
  bool passed = true;  // or it is removed; or if it was written in place, made to look out of date
};

struct Opened {
  Stored result;
  bool no_room = false;
  bool may_map = false;
  std::string hidden_name;
  std::vector<Range> kept;  // in order: where a partial file from an earlier run has data
};

// A range of a file at the destination, to be hashed.
struct CopyRange {
  Location location;
  Range range;
  std::uint64_t size = 0;  // that the file must have
  bool from_disk = false;  // sync it, and do not believe the page cache
};

// A directory from which to delete what the source does not have.
struct Purge {
  wire::Number number = 0;
  PlacePtr place;
  // Sorted hashes of the source's names, which take a tenth of the room. A collision spares a file.
  std::pmr::vector<std::uint64_t> kept;
};

struct FinishedDirectory {
  wire::Number number = 0;
  PlacePtr place;
  std::optional<wire::Attributes> attributes;
  std::optional<std::uint32_t> mode;  // as in Prior
  bool sweep = false;  // all its names are settled, so any partial file in it is of no more use
};

// The entries of one page whose sources may go.
struct Removal {
  wire::Number number = 0;
  PlacePtr directory;
  std::vector<std::pair<wire::Number, std::string>> copies;
  bool may_be_own_copy = false;  // a source may be the very file at the destination
};

// Those of them whose copies are durable, and held until they are unpinned.
struct Secured {
  wire::Number page = 0;
  std::vector<wire::Number> entries;
  std::string marker;  // as wire::Release has it
};

// What the Receiver and its parts have done for them. No action may call back before it returns.
class DestinationActions {
 public:
  virtual void send(wire::Frame frame) = 0;
  virtual void report(Error problem) = 0;
  virtual void report_change(wire::Change change) = 0;
  virtual void report_sum(wire::FileSum sum) = 0;
  // At most once, and only if there is data to move. Answered by Intake::lanes_ready().
  virtual void need_lanes(bool small) = 0;

  // Finds or makes the destination. Answered by Receiver::prepared().
  virtual void prepare(wire::Begin begin) = 0;
  // Answered by Receiver::examined().
  virtual void examine(std::shared_ptr<Examination> page) = 0;
  // Renames what was delayed, then deletes what was, if allowed. Answered by Receiver::concluded().
  virtual void conclude(bool may_delete) = 0;
  // Removes a file that was waiting to be renamed.
  virtual void withdraw(Location file) = 0;

  // Answered by Directories::purged().
  virtual void purge(Purge directory) = 0;
  // Answered by Directories::finished().
  virtual void finish_directory(FinishedDirectory directory) = 0;

  // Writes and commits small files. Answered by Intake::pack_stored().
  virtual void store(std::vector<PackedFile> files, std::shared_ptr<const Bytes> payload) = 0;
  // Makes the partial file, and lets the lanes write to it. Answered by Intake::opened().
  virtual void open(Incoming file) = 0;
  // Counts a range of it as written, which may lead to Intake::filled().
  virtual void keep(wire::Extent extent) = 0;
  // Gives it its attributes and, unless it must wait, its name. Answered by Intake::committed().
  virtual void commit(wire::Number file) = 0;
  // Removes it, or leaves it for a later run. Answered by Intake::discarded().
  virtual void discard(wire::Number file, bool resumable) = 0;

  // Makes durable all that was left unsynced. Answered by Publisher::group_synced().
  virtual void sync_group() = 0;
  // Answered by Publisher::published().
  virtual void publish(std::vector<Verdict> files) = 0;

  // Answered by Comparer::digested().
  virtual void digest(std::uint64_t batch, std::vector<CopyRange> ranges) = 0;

  // Answered by Ledger::secured().
  virtual void secure(Removal page) = 0;
  // Answered by Ledger::unpinned().
  virtual void unpin(wire::Number page) = 0;

 protected:
  ~DestinationActions() = default;
};

}  // namespace rdcp::transfer
