#include "rdcp/net/tunnel.hpp"

#include <sys/socket.h>

#include <tuple>

#include "rdcp/wire/lanes.hpp"

namespace rdcp::net {

Tunnel::Tunnel(wire::Channel& channel, bool sends) : channel_(channel), sends_(sends) {
  std::tie(socket_, lane_socket_) = socket_pair();
}

void Tunnel::receive(wire::Frame frame) {
  if (sends_) {
    const std::size_t bytes = wire::decode<wire::TunnelCredit>(frame).bytes;
    if (bytes > unacknowledged_) throw protocol_error("the tunnel's credits do not add up");
    unacknowledged_ -= bytes;
    return;
  }
  unacknowledged_ += frame.body.size();
  if (frame.type != wire::Type::tunnel_data || frame.body.empty() ||
      unacknowledged_ > wire::kTunnelWindowBytes) {
    throw protocol_error("it overran the tunnel's window");
  }
  arrived_.push_back(std::move(frame.body));
}

void Tunnel::pump() {
  if (socket_) sends_ ? pump_out() : pump_in();
}

void Tunnel::pump_out() {
  std::array<std::uint8_t, wire::kTunnelFrameBytes> buffer;  // NOLINT: recv fills what is used
  while (unacknowledged_ + buffer.size() <= wire::kTunnelWindowBytes) {
    const ssize_t got = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (got == 0) socket_ = Fd();  // the lane has stopped, and says why itself
    if (got <= 0) return;
    unacknowledged_ += static_cast<std::size_t>(got);
    channel_.send({wire::Type::tunnel_data, Bytes(buffer.begin(), buffer.begin() + got)});
  }
}

void Tunnel::pump_in() {
  std::uint32_t passed = 0;
  while (!arrived_.empty()) {
    const ByteView rest = ByteView(arrived_.front()).subspan(delivered_);
    const ssize_t wrote = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (wrote < 0 && errno != EAGAIN && errno != EINTR) socket_ = Fd();
    if (wrote < 0) break;
    passed += static_cast<std::uint32_t>(wrote);
    delivered_ += static_cast<std::size_t>(wrote);
    if (delivered_ == arrived_.front().size()) {
      arrived_.pop_front();
      delivered_ = 0;
    }
  }
  unacknowledged_ -= passed;
  if (passed > 0) channel_.send(wire::encode(wire::TunnelCredit{passed}));
}

void Tunnel::watch(PollSet& set) const {
  if (!socket_) return;
  if (sends_ && unacknowledged_ + wire::kTunnelFrameBytes <= wire::kTunnelWindowBytes) {
    set.add(socket_.get());
  }
  if (!arrived_.empty()) set.add(socket_.get(), POLLOUT);
}

}  // namespace rdcp::net
