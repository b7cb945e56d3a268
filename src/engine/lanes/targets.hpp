#pragma once

#include <mutex>
#include <unordered_map>

#include "rdcp/fs/data_file.hpp"
#include "rdcp/fs/partial_file.hpp"
#include "rdcp/transfer/claims.hpp"

namespace rdcp::engine {

// A large partial file, as the lanes see it. Any thread may use it.
class Target : Pinned {
 public:
  Target(std::unique_ptr<fs::PartialFile> partial, fs::DirectPolicy& direct);

  const transfer::IncomingFile& file() const { return partial_->file(); }
  fs::DataFile& data() { return *data_; }
  // Only tmpfs, with its space reserved: a NIC's writes to a disk file escape dirty tracking, and
  // a fault in a full tmpfs is a SIGBUS.
  bool mappable() const { return reserved_ && data_->on_tmpfs(); }

  bool claim(Range range);
  // Ends a claim, of which only `stored` was written. True if the file is now full.
  bool settle(Range claimed, std::span<const Range> stored);

  // For the file pool, when the file is full, or no longer wanted.
  void commit();
  void discard() { partial_->remove(); }

 private:
  std::unique_ptr<fs::PartialFile> partial_;
  bool reserved_;
  std::optional<fs::DataFile> data_;
  std::mutex mutex_;
  transfer::Claims claims_;
};

// All that the receiving lanes share.
class Targets : Pinned {
 public:
  void add(std::shared_ptr<Target> target);
  std::shared_ptr<Target> remove(wire::Number file);
  // Null for a file or an attempt that is no longer wanted.
  std::shared_ptr<Target> find(const wire::Extent& extent);

 private:
  std::mutex mutex_;
  std::unordered_map<wire::Number, std::shared_ptr<Target>> targets_;
};

}  // namespace rdcp::engine
