#pragma once

#include "rdcp/wire/inventory.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::session {

// One host of a broadcast or a gather, or one mover.
struct NodeState {
  enum class Stage : std::uint8_t { waiting, copying, done, failed };

  bool over() const { return stage >= Stage::done; }

  std::string host;
  Stage stage = Stage::waiting;
  Status status = Status::ok;
  std::string error;   // what ended it
  double seconds = 0;  // from the command's start to its end
  wire::FileTally files;
  std::uint64_t bytes_done = 0;
  std::uint64_t bytes_received = 0;  // of its copy, at whichever host that is
  std::uint64_t bytes_relayed = 0;
  std::optional<wire::Transport> transport;
};

// All that is known of a transfer so far, over all its connections.
struct State {
  struct Lane {
    wire::Transport transport{};
    wire::Seal seal{};
    wire::LinkInfo link;
  };

  // The lanes between one pair of addresses, by their places in `all_lanes`.
  using Rail = std::vector<std::size_t>;

  // What an end tells the doctor.
  struct Checkup {
    std::string release;
    std::optional<wire::Inventory> inventory;
    std::optional<wire::LanesUp> lanes;
  };

  static std::uint64_t bytes_of(const wire::Heartbeat& end);
  std::uint64_t bytes_on_wire() const;  // of file data, after compression
  std::uint64_t bytes_on(std::size_t lane) const;
  std::vector<Rail> rails() const;
  // The one that carried most, or else the latest.
  wire::Transport transport() const;
  std::string_view transport_name() const { return local ? "local" : name_of(transport()); }
  // That transport's.
  wire::Seal seal() const;
  // What encrypts the tunnel.
  const char* tunnel_name() const { return by_daemon || by_srun ? "TLS" : "ssh"; }
  // On every lane.
  bool encrypted() const;

  double seconds = 0;
  bool local = false;  // no file data crosses a network
  bool by_movers = false;
  bool by_daemon = false;
  bool by_srun = false;
  wire::Heartbeat sender;              // the counts of all senders, added up
  wire::Heartbeat receiver;            // and those of all receivers
  std::uint64_t bytes_done = 0;        // of those that are needed
  std::optional<wire::LanesUp> lanes;  // the sender's latest; none if nothing had to be sent
  std::vector<Lane> all_lanes;         // in the order of the sender's counts
  wire::Io back_end = wire::Io::automatic;
  std::string fallback_reason;
  std::array<Checkup, 2> checkups;  // the sender's, then the receiver's
  std::vector<NodeState> nodes;
  std::optional<std::uint64_t> bytes_from_source;  // in a broadcast
};

}  // namespace rdcp::session
