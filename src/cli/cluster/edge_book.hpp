#pragma once

#include "../party.hpp"
#include "rdcp/transfer/broadcast/dispatcher.hpp"

namespace rdcp::cli {

// Enters the lanes of a broadcast's edges in its State, and tells the user of them as of one
// copy's.
class EdgeBook {
 public:
  using Link = transfer::Dispatcher::Link;

  EdgeBook(const Command& command, State& state, View& view);

  void hear_lanes(wire::Edge edge, const Link& link, bool from_parent, const wire::LanesUp& lanes);
  void count(const Link& link, const wire::EdgeCounts& outlet);
  // What the origin has sent since last time, outside the trees.
  void count_fetched(std::uint64_t bytes);
  Error explain(wire::Failure failure, const std::optional<Link>& link);

 private:
  struct Entry {
    std::vector<std::size_t> lanes;  // their places in the State
    std::uint64_t bytes_saved = 0;
  };

  // The command, as if it were a copy along this edge.
  const Command& command_for(const Link& link);
  void tell_once(const Error& notice);

  const std::string source_host_;
  Command command_;
  State& state_;
  View& view_;
  std::map<wire::Edge, Entry> entries_;
  std::optional<std::size_t> fetch_lane_;
  std::set<std::string> told_;
};

}  // namespace rdcp::cli
