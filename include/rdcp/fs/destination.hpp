#pragma once

#include "rdcp/fs/partial_file.hpp"

namespace rdcp::fs {

// Does to the destination what the Receiver asks. Any thread may call it. An error that costs one
// entry is returned; one that should stop the transfer is thrown.
class Destination : Pinned {
 public:
  // `sync_batch` is how many files may be held open, to be synced together.
  Destination(DirectoryCache& directories, Metadata& metadata, std::size_t sync_batch);

  // Decides, as rsync does, whether `path` is the directory to copy into or the name of the copy.
  transfer::Prepared prepare(const std::string& path, const wire::Begin& begin);
  transfer::Finding examine(const transfer::Examination& page, const wire::Entry& entry);
  std::vector<transfer::Stored> store(const std::vector<transfer::PackedFile>& files,
                                      const Progress& progress);
  std::unique_ptr<PartialFile> create(const transfer::IncomingFile& file);
  transfer::Stored finish(const transfer::FinishedDirectory& directory);

 private:
  struct Spot;

  transfer::Finding examine_file(const Spot& spot);
  transfer::Finding examine_directory(const Spot& spot);
  transfer::Finding examine_other(const Spot& spot);
  transfer::Finding update(const Spot& spot);
  transfer::Finding enter(int parent, const char* name, const Stat& status,
                          const std::optional<wire::Attributes>& attributes);
  transfer::Finding make_directory(int parent, const char* name, mode_t mode);

  DirectoryCache& directories_;
  Metadata& metadata_;
  std::size_t sync_batch_;
  std::uint32_t run_ = 0;  // keeps this run's hidden names apart from another's
};

}  // namespace rdcp::fs
