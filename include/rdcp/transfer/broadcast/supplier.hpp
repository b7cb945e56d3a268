#pragma once

#include <map>

#include "rdcp/transfer/broadcast/piece_index.hpp"

namespace rdcp::transfer {

// Gives one end's children the pieces that they ask for, as the PieceIndex comes to have them. Each
// child has a queue of its own, and nothing here holds up what this end receives. It makes no
// system call, and belongs to one thread.
class Supplier : NonCopyable {
 public:
  // No action may call back before it returns.
  class Actions {
   public:
    // Reads them and puts them on a lane as one chunk. Answered by pack_gone().
    virtual void pack(wire::Edge edge, std::vector<LocatedPiece> batch) = 0;
    // Its digest is not known. True if it will be got, and the piece then offered again; false at
    // the origin, which makes them.
    virtual bool seek_sum(wire::Piece piece) = 0;

   protected:
    ~Actions() = default;
  };

  Supplier(Actions& actions, const PieceIndex& piece_index)
      : actions_(actions), piece_index_(piece_index) {}

  void attach(wire::Edge edge) { queues_[edge]; }
  void lanes_ready(wire::Edge edge, const wire::LanePlan& plan);
  void detach(wire::Edge edge) { queues_.erase(edge); }
  void hear(wire::Edge edge, const wire::Ask& ask);
  // The PieceIndex has something new of this file, from that piece on.
  void offer(wire::Piece first, std::uint64_t pieces = UINT64_MAX);
  void pack_gone(wire::Edge edge);
  void advance();
  // The child has asked for pieces that are here, and they have not all been sent.
  bool backlogged(wire::Edge edge) const {
    const auto queue = queues_.find(edge);
    return queue != queues_.end() && queue->second.packs > 0;
  }

 private:
  struct ChildQueue {
    std::set<wire::Piece> waiting;
    std::set<wire::Piece> ready;
    std::uint32_t chunk_bytes = 0;
    std::size_t most_packs = 0;
    std::size_t packs = 0;
  };

  std::vector<LocatedPiece> take_batch(ChildQueue& queue);

  Actions& actions_;
  const PieceIndex& piece_index_;
  std::map<wire::Edge, ChildQueue> queues_;
};

}  // namespace rdcp::transfer
