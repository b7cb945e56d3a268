#pragma once

#include "edge.hpp"
#include "rdcp/transfer/broadcast/supplier.hpp"

namespace rdcp::engine {

// What the origin of a broadcast and its nodes have in common: edges that come and go, and children
// to supply. An edge that fails is reported to the Coordinator, and the end goes on.
class RelayingRole : public Role, protected transfer::Supplier::Actions {
 public:
  void receive(const wire::Frame& frame) override;
  void advance() override;
  bool finished() const override { return released_; }
  void watch(PollSet& set) override;
  void beat() override;
  void add_counts(wire::Heartbeat& heartbeat) override;
  void stop_lanes() override { edges_.clear(); }
  // The end's own lanes are never started.
  void lanes_planned(const wire::LanePlan& /*plan*/) override {}
  std::unique_ptr<Lane> make_lane(LaneKit /*kit*/) override { return nullptr; }

 protected:
  // Pieces that have been read. Those of a pack's `left_out` are among the unread.
  struct Load {
    fs::Reader::Pack pack;
    std::vector<wire::Piece> unread;
  };

  explicit RelayingRole(Context& context);

  // These two are for the file pool.
  Load load(const std::vector<transfer::LocatedPiece>& batch);
  virtual bool read(const transfer::SourceFile& file, std::uint64_t offset, ByteSpan into,
                    Load& load) = 0;
  // What was learnt by a load, for a child or not.
  virtual void loaded(EdgeLanes* child, const Load& load) = 0;

  // Only a node has parents.
  virtual void attach_parent(const wire::Attach& attach);
  virtual void hear_parent(const wire::Frame& frame) { throw wire::unexpected(frame); }
  virtual void arrive(const std::string& /*parent*/, const transfer::Pack& /*pack*/) {}
  virtual void damaged(const wire::ChunkHeader& /*header*/) {}

  // Null for one that has been detached.
  EdgeLanes* find(wire::Edge edge);

  Context& context() { return context_; }
  fs::Reader& reader() { return reader_; }
  transfer::PieceIndex& piece_index() { return piece_index_; }
  transfer::Supplier& supplier() { return supplier_; }

 private:
  void attach(const wire::Attach& attach);
  void detach(wire::Edge edge);
  void hear(wire::OnEdge message);
  void guard(wire::Edge edge, const std::function<void(EdgeLanes&)>& step);
  void pack(wire::Edge edge, std::vector<transfer::LocatedPiece> batch) override;
  void load_run(std::span<const transfer::LocatedPiece> batch, Load& load);

  Context& context_;
  fs::Reader reader_;
  transfer::PieceIndex piece_index_;
  transfer::Supplier supplier_;
  Throttle receiving_{0, nullptr};
  bool released_ = false;
  std::map<wire::Edge, std::unique_ptr<EdgeLanes>> edges_;
};

}  // namespace rdcp::engine
