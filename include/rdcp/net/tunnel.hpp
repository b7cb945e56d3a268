#pragma once

#include <deque>

#include "rdcp/wire/channel.hpp"

namespace rdcp::net {

// Carries a byte stream through the control channel, within a window, so that both ends can always
// drain the channel. A lane has one end of a socket pair, and uses it as it would TCP; the control
// thread pumps the other.
class Tunnel : NonCopyable {
 public:
  Tunnel(wire::Channel& channel, bool sends);

  Fd take_lane_socket() { return std::move(lane_socket_); }
  void receive(wire::Frame frame);
  void pump();
  void watch(PollSet& set) const;

 private:
  void pump_out();
  void pump_in();

  wire::Channel& channel_;
  bool sends_;
  Fd socket_;
  Fd lane_socket_;
  std::size_t unacknowledged_ = 0;
  std::deque<Bytes> arrived_;
  std::size_t delivered_ = 0;  // bytes of the first frame in `arrived_`
};

}  // namespace rdcp::net
