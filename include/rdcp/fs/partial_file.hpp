#pragma once

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/fs/metadata.hpp"
#include "rdcp/transfer/destination.hpp"

namespace rdcp::fs {

// Throws an error at the destination that should stop the whole transfer, such as a full disk.
// Returns one that costs only this file.
Error unless_fatal(Error error, std::string path);

// A regular file under its hidden name. Unless it is committed, it is removed. One thread uses it
// at a time. Its errors have no path.
class PartialFile : Pinned {
 public:
  PartialFile(DirectoryFd directory, transfer::IncomingFile file, Metadata& metadata,
              std::uint32_t run);
  ~PartialFile() { remove(); }

  void write(ByteView data);
  // Makes room for the whole file. False if the file system cannot promise that it is there.
  bool reserve();
  void start_sync();
  // Sets the attributes, syncs if asked, closes and renames. If only an attribute could not be set,
  // the file is committed all the same, and that error is thrown afterwards.
  void commit(bool sync);
  void remove();

  int fd() const { return fd_.get(); }
  int directory() const { return directory_->get(); }
  const std::string& hidden_name() const { return hidden_name_; }
  const transfer::IncomingFile& file() const { return file_; }
  std::string path() const { return full_path(*file_.directory, file_.entry.name); }

 private:
  DirectoryFd directory_;
  transfer::IncomingFile file_;
  Settings settings_;
  std::string hidden_name_;  // empty once there is nothing to remove
  Fd fd_;
};

}  // namespace rdcp::fs
