#pragma once

#include <map>
#include <mutex>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/fs/metadata.hpp"

namespace rdcp::fs {

// These throw an Error without a path.
void sync_file(int fd);
// Makes a directory's names durable. That may change its time.
void sync_directory(int directory);

// Decides how each change at the destination reaches the disk. The first few are synced one by one.
// The rest join a group, which one syncfs makes durable, if the file system allows that and it
// proves quicker: syncfs also waits for all that other programs have written. Any thread may call
// it.
class Durability : Pinned {
 public:
  // Call it before changing something in `directory`. If it returns true, the next sync_group()
  // will cover the change. Otherwise the caller must sync it.
  bool joins_group(int directory);
  // How long the caller took to sync one change.
  void note_single(Duration time);
  // Throws an Error that stops the transfer.
  void sync_group();

  // For an old entry, which this run has not written. Throws an Error without a
  // path.
  void sync_old(FileRef entry, const Stat& status);

 private:
  struct Cost {
    std::uint64_t changes = 0;
    Duration time{};
  };

  bool groups_pay() const;

  std::mutex mutex_;
  std::uint64_t changes_ = 0;
  Cost single_;
  Cost grouped_;
  // A descriptor on each file system, opened before any grouped write, as syncfs reports only later
  // errors. It is closed where the file system cannot be synced whole.
  std::map<dev_t, Fd> file_systems_;
};

}  // namespace rdcp::fs
