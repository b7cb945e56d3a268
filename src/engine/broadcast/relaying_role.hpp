#pragma once

#include "../edges/edges.hpp"
#include "rdcp/transfer/broadcast/supplier.hpp"

namespace rdcp::engine {

// What the origin of a broadcast and its nodes have in common: they supply children with pieces.
class RelayingRole : public Role, protected transfer::Supplier::Actions {
 public:
  void receive(const wire::Frame& frame) override;
  void advance() override { supplier_.advance(); }
  bool finished() const override { return released_; }
  void add_counts(wire::Heartbeat& heartbeat) override;

  void lanes_planned(wire::Edge edge, const wire::LanePlan& plan) override;
  void attached(const wire::Attach& attach) override;
  void detached(wire::Edge edge) override { supplier_.detach(edge); }
  void receive_on(const wire::Attach& edge, const wire::Frame& frame) override;

 protected:
  // Pieces that have been read. Those of a pack's `left_out` are among the unread.
  struct Load {
    fs::Reader::Pack pack;
    std::vector<wire::Piece> unread;
  };

  using Role::Role;

  // These two run in the file pool.
  Load load(const std::vector<transfer::LocatedPiece>& batch);
  virtual bool read(const transfer::SourceFile& file, std::uint64_t offset, ByteSpan into,
                    Load& load) = 0;
  // Acts on what a load has found out. `child` is null if no child is waiting for it.
  virtual void loaded(LaneSet* child, const Load& load) = 0;

  fs::Reader reader_{context_.directories, context_.metadata, context_.direct};
  transfer::PieceIndex piece_index_{context_.tables.memory()};
  transfer::Supplier supplier_{*this, piece_index_};

 private:
  void pack(wire::Edge edge, std::vector<transfer::LocatedPiece> batch) override;
  void load_run(std::span<const transfer::LocatedPiece> batch, Load& load);

  bool released_ = false;
};

}  // namespace rdcp::engine
