#include "rdcp/net/handshake.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "rdcp/base/error.hpp"

namespace rdcp::net {

Handshake::Handshake(const crypto::Key& secret, bool connector)
    : secret_(secret), connector_(connector) {
  crypto::fill_random(ByteSpan(shares_).subspan(connector ? 0 : kShareBytes, kShareBytes));
}

Handshake Handshake::connector(const crypto::Key& secret, std::uint32_t number) {
  Handshake handshake(secret, true);
  number = htole32(number);
  std::memcpy(handshake.shares_.data(), &number, sizeof number);
  return handshake;
}

Handshake Handshake::listener(const crypto::Key& secret) { return {secret, false}; }

std::uint32_t Handshake::number() const {
  std::uint32_t number = 0;
  std::memcpy(&number, shares_.data(), sizeof number);
  return le32toh(number);
}

ByteSpan Handshake::share_of_step() {
  return ByteSpan(shares_).subspan(step_ % 2 * kShareBytes, kShareBytes);
}

crypto::Tag Handshake::proof_of_step() const {
  constexpr std::array kPurposes{"rdcp 1 knock", "rdcp 1 answer", "rdcp 1 proof", "rdcp 1 ready"};
  const ByteView known = ByteView(shares_).first(step_ == 0 ? kShareBytes : shares_.size());
  return crypto::prove(secret_, known, kPurposes.at(step_));
}

Handshake::Message Handshake::speak() {
  RDCP_ASSERT(must_speak());
  Message message{};
  std::copy_n(share_of_step().begin(), kShareBytes, message.begin());
  std::copy_n(proof_of_step().begin(), sizeof(crypto::Tag), message.begin() + kShareBytes);
  ++step_;
  spoke_at_ = Clock::now();
  return message;
}

void Handshake::hear(ByteView message) {
  round_trip_ = Clock::now() - spoke_at_;
  crypto::Tag proof{};
  const bool expected = !done() && !must_speak() && message.size() >= kMessageBytes;
  if (expected) {
    if (step_ < 2) std::copy_n(message.begin(), kShareBytes, share_of_step().begin());
    std::copy_n(message.begin() + kShareBytes, proof.size(), proof.begin());
  }
  if (!expected || !crypto::equal(proof, proof_of_step())) {
    throw Error(Status::network, "cannot connect").because("what answered lacks the lane key");
  }
  ++step_;
}

crypto::Key Handshake::lane_key() const {
  RDCP_ASSERT(done());
  return crypto::derive(secret_, shares_, "rdcp 1 chunks to the receiver");
}

}  // namespace rdcp::net
