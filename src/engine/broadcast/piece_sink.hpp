#pragma once

#include "../context.hpp"
#include "../lanes/block_sink.hpp"
#include "rdcp/transfer/broadcast/sender_proxy.hpp"

namespace rdcp::engine {

// The sink of a broadcast's node. It checks each piece against the origin's digest before the piece
// is stored. That happens on the lanes' threads, so a slow disk holds back only the credits of this
// node's own edges.
class PieceSink final : public BlockSink {
 public:
  // These are called on the control thread.
  class Events {
   public:
    // A lane is writing this piece through its disk queue, and written() will follow.
    virtual void checked(wire::Piece piece, const wire::Sha256& sum) = 0;
    virtual void written(const wire::Extent& extent) = 0;
    // These intact pieces came in a pack. Those of large files have been written.
    virtual void arrived(const std::vector<transfer::Arrival>& pieces) = 0;
    // The piece does not match its digest. If it was `fetched`, it came from the origin itself.
    virtual void refused(wire::Piece piece, bool fetched) = 0;
    virtual void damaged(const std::vector<wire::Extent>& extents) = 0;

   protected:
    ~Events() = default;
  };

  // `files` has the node's partial files.
  PieceSink(Context& context, BlockSink& files, Events& events)
      : context_(context), files_(files), events_(events) {}

  // The file pool calls this for a pack that was fetched from the origin.
  void store(const transfer::Pack& pack, bool fetched);

 private:
  void pack_arrived(const transfer::Pack& pack) override { store(pack, false); }
  void damaged(const wire::ChunkHeader& header) override;
  std::shared_ptr<Target> target_of(const wire::Extent& extent) override {
    return files_.target_of(extent);
  }
  bool claim(Target& target, const wire::ChunkHeader& header, ByteView data) override;
  void written(const wire::Extent& extent) override;

  Context& context_;
  BlockSink& files_;
  Events& events_;
};

}  // namespace rdcp::engine
