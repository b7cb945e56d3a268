#pragma once

#include "rdcp/base/basics.hpp"
#include "rdcp/crypto/keys.hpp"

namespace rdcp::net {

// How the two ends of a connection show each other that they hold the transfer's secret. It does
// no I/O.
//
//   connector  knock   its random, the connection's number, and a proof of those
//   listener   answer  its random, and a proof of both randoms
//   connector  proof   of both randoms, which a replayed knock cannot give
//   listener   ready   likewise, so that the connector knows it was accepted
//
// Someone without the secret is sent nothing. The knock and the answer fit rdma_cm's private data.
class Handshake {
 public:
  static constexpr std::size_t kMessageBytes = 36;
  using Message = std::array<std::uint8_t, kMessageBytes>;

  static Handshake connector(const crypto::Key& secret, std::uint32_t number);
  static Handshake listener(const crypto::Key& secret);

  bool must_speak() const { return !done() && (step_ % 2 == 0) == connector_; }
  bool done() const { return step_ == kSteps; }
  // The peer has shown that it holds the secret, or replays someone who does.
  bool heard_peer() const { return step_ > (connector_ ? 1U : 0U); }

  Message speak();
  // Ignores padding. Throws if the proof is wrong.
  void hear(ByteView message);

  // The time from this end's last message to the reply. At the connector, once the handshake is
  // done, it is a round trip that does not include setting up the connection.
  Duration round_trip() const { return round_trip_; }
  std::uint32_t number() const;
  // The key that seals chunks. One key is enough, as chunks go one way only.
  crypto::Key lane_key() const;

 private:
  static constexpr unsigned kSteps = 4;
  static constexpr std::size_t kShareBytes = kMessageBytes - sizeof(crypto::Tag);

  Handshake(const crypto::Key& secret, bool connector);
  ByteSpan share_of_step();
  crypto::Tag proof_of_step() const;

  crypto::Key secret_;
  bool connector_;
  unsigned step_ = 0;
  Time spoke_at_ = Clock::now();
  Duration round_trip_{};
  std::array<std::uint8_t, 2 * kShareBytes> shares_{};  // the connector's, then the listener's
};

}  // namespace rdcp::net
