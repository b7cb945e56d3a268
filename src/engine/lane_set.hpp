#pragma once

#include "rdcp/net/tunnel.hpp"
#include "roles/role.hpp"

namespace rdcp::engine {

// No transport that the user allows could be set up.
struct NoLanes : std::exception {
  explicit NoLanes(std::vector<wire::Obstacle> found) : obstacles(std::move(found)) {}

  std::vector<wire::Obstacle> obstacles;
};

// The lanes of one end, from their negotiation to their end. It belongs to the control thread.
class LaneSet : Pinned {
 public:
  explicit LaneSet(Context& context) : context_(context) {}
  ~LaneSet();

  // Sets up lanes for `role`, unless that has been started already.
  void start(Role& role, bool small_job);
  // A message of the negotiation, or of the tunnel.
  void receive(wire::Frame frame);
  // No negotiation is under way, and so none can still fail.
  bool settled() const { return !started_ || transport_; }
  // Empty until the lanes run.
  std::optional<wire::Transport> transport() const { return transport_; }
  void pump();
  void watch(PollSet& set) const;
  void add_counts(wire::Heartbeat& heartbeat);

 private:
  void run(Role& role, net::Negotiated lanes);
  void run_locally(Role& role);
  void add_lane(Role& role, LaneKit kit);
  net::OpenLink open_tunnel(const wire::LanePlan& plan);
  std::unique_ptr<fs::DiskQueue> make_disk_queue();

  Context& context_;
  bool started_ = false;
  std::optional<wire::Transport> transport_;
  bool small_job_ = false;
  wire::Io back_end_ = wire::Io::uring;
  Mailbox<std::optional<wire::Frame>> inbox_;
  std::size_t negotiation_frames_ = 0;
  std::uint32_t negotiating_beats_ = 0;
  std::thread negotiator_;
  std::optional<net::Tunnel> tunnel_;
  std::vector<std::unique_ptr<LaneThread>> lanes_;
};

}  // namespace rdcp::engine
