#pragma once

#include <deque>
#include <map>

#include "rdcp/transfer/broadcast/piece_index.hpp"

namespace rdcp::transfer {

// Gets a node the pieces that it wants: each from its parent in that piece's tree, or failing that
// from the origin. It makes no system call, and belongs to one thread.
class Fetcher : NonCopyable {
 public:
  // No action may call back before it returns.
  class Actions {
   public:
    virtual void ask(wire::Edge edge, const wire::Ask& pieces) = 0;
    // Answered by fetched().
    virtual void fetch(const wire::Fetch& pieces) = 0;

   protected:
    ~Actions() = default;
  };

  // It wants the catalogue from the start.
  Fetcher(Actions& actions, const PieceIndex& piece_index);

  // The new parent is asked for all that the last one owed.
  void attach(std::uint32_t tree, wire::Edge edge);
  void want(wire::Version version, Range range);
  void drop(wire::Version version);
  // A piece has come intact. False if it is not wanted, or no longer.
  bool take(wire::Piece piece);
  void ask_again(wire::Piece piece);
  void ask_origin(wire::Piece piece);
  void seek_sum(wire::Piece piece);
  void fetched();
  void advance();

  // For something other than the catalogue.
  bool waiting() const { return wanted_.size() > 1 || fetches_ > 0; }

 private:
  // Each file has a window in each tree. With one for all, a later file could use it up while a
  // parent, which is to open that file next, waited for this node to pass on an earlier one.
  struct Window {
    std::deque<std::pair<std::uint64_t, std::uint64_t>> queued;  // from one piece, up to another
    std::size_t asked = 0;
  };
  using Wanted = std::array<Window, wire::kTrees>;

  void fill(wire::Version version, std::uint32_t tree, Window& window);
  void send_asks(wire::Edge edge, const std::set<wire::Piece>& pieces);
  void send_fetch(std::set<wire::Piece>& pieces, bool with_data);

  Actions& actions_;
  const PieceIndex& piece_index_;
  std::array<std::optional<wire::Edge>, wire::kTrees> edges_;
  std::map<wire::Version, Wanted> wanted_;
  std::set<wire::Version> stirred_;
  std::set<wire::Piece> asked_;
  std::array<std::set<wire::Piece>, wire::kTrees> unsent_;
  std::set<wire::Piece> for_origin_;
  std::set<wire::Piece> sums_;
  std::size_t fetches_ = 0;
};

}  // namespace rdcp::transfer
