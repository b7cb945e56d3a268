#pragma once

#include <deque>
#include <set>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/transfer/destination.hpp"

namespace rdcp::fs {

// Throws an Error without a path, unless the name has gone, or is another user's to remove.
void remove_hidden(int directory, const char* hidden_name);

// The hidden names at the destination: this run's, until they are renamed, and those that other
// runs have left. Any thread may call it.
//
// A run's number is a hash of its host and its process ID, so a later run on that host can tell for
// certain whether it is over. One that is given up has the ID 0. From another host only a lock and
// the file's age can tell.
class HiddenNames : Pinned {
 public:
  HiddenNames(DirectoryCache& directories, const wire::CopyOptions& options,
              std::pmr::memory_resource* tables = std::pmr::get_default_resource());
  // Removes what was waiting to be renamed.
  ~HiddenNames();

  std::pmr::memory_resource* tables() const { return tables_; }
  std::uint64_t run() const { return run_; }
  std::string of(std::string_view name) const;

  // Gives an entry its own name: now, or in publish_delayed(). Throws an Error without a path.
  void publish(int directory, const transfer::Incoming& item);
  // A complete file waits under its hidden name, for publish() or withdraw().
  void hold(const transfer::Incoming& item);
  bool holds(const transfer::Incoming& item);
  void withdraw(int directory, const transfer::Incoming& item);
  // Takes back what was to be renamed in publish_delayed(), which will remove it instead.
  void cancel(const transfer::Location& file);
  // Links go last, so that none points to what is not yet there.
  std::vector<Error> publish_delayed(const Progress& progress);

  // Leaves this run's partial file of that name for the next run, which may be in this process.
  void give_up(int directory, std::string_view name) const;
  // Whether the partial file of another run may be taken or removed.
  bool is_abandoned(int directory, const char* hidden_name) const;
  // The abandoned partial files of this name.
  std::vector<std::string> leftovers_of(int directory, const transfer::Location& file);
  // Removes all that are abandoned.
  void sweep(int directory, const transfer::PlacePtr& place);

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

  Delayed waiting(const transfer::Incoming& item) const;
  std::shared_ptr<const Scan> scan(int directory, const transfer::PlacePtr& place);
  // Removes it, or gives it up.
  void drop(const transfer::Location& file, bool keep = false);

  DirectoryCache& directories_;
  const wire::CopyOptions& options_;
  std::pmr::memory_resource* tables_;
  std::uint64_t run_;
  std::mutex mutex_;
  std::unordered_map<wire::Number, Delayed> held_;
  // The symbolic links are in the second.
  std::array<std::pmr::deque<Delayed>, 2> delayed_{std::pmr::deque<Delayed>(tables_),
                                                   std::pmr::deque<Delayed>(tables_)};
  std::deque<std::shared_ptr<Scan>> scans_;  // the most recently used first
};

}  // namespace rdcp::fs
