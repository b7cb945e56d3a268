#pragma once

#include <deque>
#include <set>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/fs/runs.hpp"
#include "rdcp/transfer/destination.hpp"

namespace rdcp::fs {

// Throws an Error without a path, unless the name has gone, or is another user's to remove.
void remove_hidden(int directory, const char* hidden_name);

// A file that is written in place has a claim beside it: a symbolic link with the hidden name for
// run 0, whose target is its holder's number. This reads that number, or 0 if there is no claim.
std::uint64_t holder_of_claim(int directory, const char* name);

// While it lives, HiddenNames::renew() shows other hosts that this hidden name is in use.
struct Lease {
  transfer::PlacePtr directory;
  std::string hidden_name;
  std::atomic<bool> written = false;  // since the last renewal, which then has nothing to do
};

// The hidden names at the destination: this run's, until they are renamed, and those that other
// runs have left. Any thread may call it.
class HiddenNames : Pinned {
 public:
  // A `prefix` keeps these names apart from the copy's own, for a second writer in the process.
  HiddenNames(DirectoryCache& directories, const wire::CopyOptions& options,
              std::pmr::memory_resource* tables = std::pmr::get_default_resource(),
              std::string prefix = "");
  // Removes what was waiting to be renamed.
  ~HiddenNames();

  std::pmr::memory_resource* tables() const { return tables_; }
  std::uint64_t run() const { return run_; }
  std::string of(std::string_view name) const { return of(name, run_); }
  // A name that no host has looked up yet, and so none has in a cache.
  std::string new_marker() const;

  // The permissions that the umask, or a default ACL, leaves to what is made in this directory.
  // They are for something that is made private, because its group has yet to be set. Throws an
  // Error without a path.
  mode_t inherited_permissions(int directory, const transfer::Place& place) const;

  // Gives an entry its own name: now, or in publish_delayed(). Throws an Error without a path.
  void publish(int directory, const transfer::Incoming& item);
  // A complete file waits under its hidden name, for publish() or withdraw().
  void hold(const transfer::Incoming& item, std::shared_ptr<Lease> lease);
  bool holds(const transfer::Incoming& item);
  void withdraw(int directory, const transfer::Incoming& item);
  // Takes back what was to be renamed in publish_delayed(), which will remove it instead.
  void cancel(const transfer::Location& file);
  // Links go last, so that none points to what is not yet there.
  std::vector<Error> publish_delayed(const Progress& progress);

  // Leaves this run's partial file of that name for the next run, which may be in this process.
  void give_up(int directory, std::string_view name) const;
  // Whether a hidden file of another run, which this one has no use for, may be removed.
  bool is_abandoned(int directory, const char* hidden_name) const;
  // The partial files of this name that may be taken, the fullest first.
  struct Leftover {
    std::string name;
    Writer writer = Writer::gone;
  };
  std::vector<Leftover> leftovers_of(int directory, const transfer::Location& file);
  // Removes the abandoned markers, and if asked the abandoned partial files.
  void sweep(int directory, const transfer::PlacePtr& place, bool partial_files_too);

  std::shared_ptr<Lease> lease(transfer::PlacePtr directory, std::string hidden_name);
  // If this returns true, call renew() on a thread that may block.
  bool renewal_is_due(Time now);
  void renew();

  // Keeps other runs from writing a file in place. Null where nothing can be made beside it. Throws
  // an Error without a path if another run is at work on it.
  std::shared_ptr<Lease> claim(int directory, const transfer::Location& file);
  // False if another run has broken the claim meanwhile.
  bool release(int directory, const Lease& claim) const;

 private:
  struct Delayed {
    transfer::PlacePtr directory;
    std::pmr::string name;
    bool worth_keeping = false;
    bool cancelled = false;

    transfer::Location location() const { return {directory, std::string(name)}; }
  };

  // What a directory held when it was first needed.
  struct Scan {
    Scan(transfer::PlacePtr scanned, std::pmr::memory_resource* tables)
        : place(std::move(scanned)), names(tables) {}

    transfer::PlacePtr place;
    std::mutex mutex;
    bool done = false;
    std::pmr::set<std::pmr::string> names;
  };

  std::string of(std::string_view name, std::uint64_t run) const;
  Delayed waiting(const transfer::Incoming& item) const;
  std::shared_ptr<const Scan> scan(int directory, const transfer::PlacePtr& place);
  // Removes it, or gives it up.
  void drop(const transfer::Location& file, bool keep = false);

  DirectoryCache& directories_;
  const wire::CopyOptions& options_;
  std::pmr::memory_resource* tables_;
  std::string prefix_;
  std::uint64_t run_;
  std::mutex mutex_;  // never held during a system call, as the control thread takes it too
  std::unordered_map<wire::Number, std::pair<Delayed, std::shared_ptr<Lease>>> held_;
  std::vector<std::weak_ptr<Lease>> leases_;
  std::optional<Time> next_renewal_ = Time();  // empty while one is under way
  // The symbolic links are in the second.
  std::array<std::pmr::deque<Delayed>, 2> delayed_{std::pmr::deque<Delayed>(tables_),
                                                   std::pmr::deque<Delayed>(tables_)};
  std::deque<std::shared_ptr<Scan>> scans_;  // the most recently used first
};

}  // namespace rdcp::fs
