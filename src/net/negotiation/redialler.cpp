#include "rdcp/net/redialler.hpp"

namespace rdcp::net {

using wire::Transport;

void Redialler::lanes_started(Lanes lanes, std::optional<Transport> hope, Time now) {
  transport_ = lanes.transport;
  best_ = std::max(Transport::rdma, std::min({best_, transport_, hope.value_or(transport_)}));
  std::uint32_t& most = most_rails_.at(static_cast<std::size_t>(transport_));
  most = std::max(most, lanes.rails);
  lacks_rails_ = lanes.rails < most || hope == transport_;
  lacks_lanes_ = false;
  started_ = now;
}

void Redialler::lane_lost(Time now) {
  if (std::exchange(lacks_lanes_, true)) return;
  if (now - started_ > kLongestPause) pause_ = kShortestPause;
  next_probe_ = now + pause_;
}

std::optional<wire::Renegotiate> Redialler::probe(Time now) const {
  const bool same_too = transport_ != Transport::tunnel && (lacks_lanes_ || lacks_rails_);
  if (now < next_probe_ || (!same_too && best_ >= transport_)) return std::nullopt;
  const auto next_better = static_cast<Transport>(static_cast<int>(transport_) - 1);
  return wire::Renegotiate{best_, same_too ? transport_ : next_better, true, true};
}

bool Redialler::is_better(Lanes found, std::uint32_t live_rails, Time now) {
  next_probe_ = now + pause_;
  pause_ = std::min(2 * pause_, kLongestPause);
  if (found.rails == 0 || found.transport < best_ || found.transport > transport_) return false;
  return found.transport < transport_ || found.rails > live_rails ||
         (lacks_lanes_ && found.rails == live_rails);
}

}  // namespace rdcp::net
