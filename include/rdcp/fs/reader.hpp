#pragma once

#include "rdcp/fs/data_file.hpp"
#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/wire/chunk.hpp"

namespace rdcp::fs {

// A write in the same tick of the file system's clock as the last would not change the file's
// times, and Lustre's tick is a second. So a file is not read until the tick of its stamp is over.
void await_next_tick(const wire::Timestamp& changed);

// Reads source files, and says whether each is still the version that was listed. Any thread may
// call it. It throws nothing that concerns one file: that goes into the Reading.
class Reader : Pinned {
 public:
  struct Pack {
    std::vector<wire::Extent> extents;
    Bytes payload;
    std::vector<transfer::Reading> left_out;
    std::vector<wire::Sha256> sums;  // only in a broadcast
  };

  // A large file for the lanes to read.
  struct Opened {
    Fd fd;
    std::optional<DataFile> data;
  };

  Reader(DirectoryCache& directories, Metadata& metadata, DirectPolicy& direct)
      : directories_(directories), metadata_(metadata), direct_(direct) {}

  void add_to_pack(const transfer::SourceFile& file, Pack& pack);
  // The lanes may start if the result is that the file is unchanged.
  transfer::Reading open(const transfer::SourceFile& file, Opened& opened);
  // After the last read. `read_error` is the errno of one that failed, or ENODATA for a short one.
  transfer::Reading check(const transfer::SourceFile& file, int fd, int read_error);

  // For a broadcast, which reads a file in pieces, each perhaps several times.
  transfer::Reading read(const transfer::SourceFile& file, std::uint64_t offset, ByteSpan into);
  // For a relay: from its copy, which is under `hidden_name` until it is renamed. False if there is
  // no such file to read.
  bool read_copy(const transfer::SourceFile& file, const std::string& hidden_name,
                 std::uint64_t offset, ByteSpan into);

  wire::Digest digest(const transfer::SourceRange& source, const Progress& progress);
  // For --remove-source-files, as wire::Release describes. Throws an Error that costs one file.
  void remove(const transfer::SourceFile& file, const std::string& marker);

 private:
  Fd open_file(const transfer::SourceFile& file, int directory);
  transfer::Reading compare(const transfer::SourceFile& file, int fd);

  DirectoryCache& directories_;
  Metadata& metadata_;
  DirectPolicy& direct_;
};

}  // namespace rdcp::fs
