#pragma once

#include <future>
#include <map>
#include <set>

#include "rdcp/fs/destination.hpp"
#include "rdcp/session/topology.hpp"

namespace rdcp::session {

// The file of --manifest, in the format of sha256sum. Like any copy, it keeps its old content until
// the new is complete. A move is the exception: it cannot list again what it has moved, so one that
// fails leaves its sums, marked as unfinished, and the next move carries them over. Its hidden file
// always ends with that mark too, for the move that follows one which is killed.
class Manifest : Pinned {
 public:
  // These throw an Error with the manifest's path.
  Manifest(const JobSpec& spec, std::function<void(Error)> notify);
  // Another thread writes them, so that a file system which stalls does not stop the heartbeats.
  void add(GroupId group, const std::vector<wire::FileSum>& sums);
  // Drops the sums of a group that is to be retried. It returns false if they have been written,
  // and a new Manifest must then take this one's place.
  bool forget(GroupId group) {
    held_.erase(group);
    return holds_;
  }
  // Call it often. While it is true, so many sums wait that their source should stop.
  bool behind();
  void commit();
  // For a move that has failed.
  void commit_unfinished();

 private:
  void open();
  void write(const std::vector<wire::FileSum>& sums);
  void write_the_rest();
  void spare_source_of_that_name(const std::string& path) const;
  void spare_copy_of_that_name() const;
  void carry_over(const std::string& path);
  void conclude(std::string_view last_line);
  void on_file(const std::function<void()>& step) const;

  std::string path_;
  bool of_a_move_;
  // With a list of hosts one group may be retried while the others go on, so all sums are held
  // until the end. Those of a move are not, as they must outlive a client that is killed.
  bool holds_;
  Spill spill_;
  std::pmr::map<GroupId, Strings> held_{spill_.memory()};  // each string is one encoded batch
  bool in_source_ = false;
  bool in_destination_ = false;
  std::set<wire::Sha256> namesakes_;  // the sums of copied files that have its name
  bool has_sums_ = false;
  std::map<std::string, std::string> carried_;  // lines of an unfinished move, by their names
  fs::DirectoryCache directories_{1};
  fs::Metadata metadata_{{}};
  fs::HiddenNames hidden_{directories_, metadata_.options(), std::pmr::get_default_resource(),
                          "manifest/"};
  std::optional<fs::PartialFile> file_;
  Fd stream_;  // in place of the file, where the path names an open descriptor
  std::vector<wire::FileSum> waiting_;
  std::future<void> writing_;  // it uses all the above but waiting_, so it is destroyed first
};

}  // namespace rdcp::session
