#pragma once

#include "../context.hpp"
#include "rdcp/fs/destination.hpp"
#include "rdcp/transfer/movers/path_cache.hpp"
#include "rdcp/transfer/receiver.hpp"

namespace rdcp::engine {

// What the receiving role of a mover does beyond any other: it opens, purges and finishes the
// directories that the Coordinator assigns. It belongs to the control thread.
class DestinationMover final : transfer::Assignments::Actions, NonCopyable {
 public:
  DestinationMover(Context& context, fs::Destination& destination,
                   const transfer::Request& request);

  transfer::Assignments& assignments() { return assignments_; }
  // Call this for each walk, once the Receiver has taken `top`.
  void prepared(const transfer::Prepared& top, const wire::Begin& begin,
                const wire::FileTally& tally);
  // Returns false if the frame is no assignment.
  bool receive(const wire::Frame& frame, transfer::Receiver& receiver);
  // The Receiver has done what the last PublishDelayed asks.
  void concluded() { report_assignment({conclusion_.value()}); }
  bool idle() const { return directories_ && assignments_.empty() && under_way_ == 0; }

 private:
  // A directory of the destination, and the same directory under each --link-dest.
  struct Directory {
    transfer::PlacePtr place;
    std::vector<transfer::PlacePtr> bases;
    transfer::Request::Scope scope;
  };
  using DirectoryPtr = std::shared_ptr<const Directory>;

  DirectoryPtr find(const std::string& path);
  void refresh(const transfer::PlacePtr& directory);
  void copy(wire::CopyNames assignment, transfer::Receiver& receiver);
  void purge(wire::PurgeDirectory assignment);
  void finish(wire::FinishDirectory assignment);
  void publish(const wire::PublishDelayed& assignment, transfer::Receiver& receiver);
  void in_pool(std::function<wire::AssignmentReport()> work);

  void report_entry(wire::EntryReport report) override { context_.reporter.add(std::move(report)); }
  void report_assignment(wire::AssignmentReport report) override { context_.reporter.add(report); }
  void offer(wire::SplitOffer file) override { context_.channel.send(wire::encode(file)); }

  Context& context_;
  const wire::CopyOptions& options_ = context_.job.copy;
  fs::Destination& destination_;
  const transfer::Request& request_;
  transfer::Assignments assignments_{*this, options_};
  std::optional<transfer::PathCache<Directory>> directories_;
  std::string rename_;  // see transfer::Prepared
  std::map<std::uint64_t, std::shared_ptr<transfer::Purge>>
      purges_;  // whose hashes are still coming
  std::optional<std::uint64_t> conclusion_;
  std::size_t under_way_ = 0;
};

}  // namespace rdcp::engine
