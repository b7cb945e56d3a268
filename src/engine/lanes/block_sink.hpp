#pragma once

#include "targets.hpp"

namespace rdcp::engine {

// Where the receiving lanes put what they have checked, whether it belongs to files, a stream or a
// broadcast. The lanes call it on their own threads. This base class expects no data.
class BlockSink : NonCopyable {
 public:
  virtual ~BlockSink() = default;

  // Takes data that the sink stores itself: small files, or part of a stream.
  virtual void pack_arrived(const transfer::Pack& /*pack*/) {
    throw protocol_error("it sent data that was not wanted");
  }
  virtual void damaged(const wire::ChunkHeader& /*header*/) {
    throw Error(Status::protocol, "a chunk arrived corrupted")
        .hint("check the network, and the memory of both hosts");
  }
  // Returns the large file to which a lane is to write the extent, or null if it is not wanted.
  virtual std::shared_ptr<Target> target_of(const wire::Extent& /*extent*/) { return nullptr; }
  // Claims the chunk's extent of the target for the lane. If this returns false, the lane drops it.
  virtual bool claim(Target& target, const wire::ChunkHeader& header, ByteView /*data*/) {
    return target.claim(header.extents.front().range);
  }
  // The lane has written an extent that it had claimed, and is about to settle it.
  virtual void written(const wire::Extent& /*extent*/) {}
};

}  // namespace rdcp::engine
