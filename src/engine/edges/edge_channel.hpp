#pragma once

#include "rdcp/wire/broadcast.hpp"
#include "rdcp/wire/channel.hpp"

namespace rdcp::engine {

// Sends an edge's messages on the end's control channel. If the edge has a number, as it does in a
// broadcast, each message goes in an envelope that bears it.
class EdgeChannel final : public wire::Channel {
 public:
  EdgeChannel(wire::Channel& outer, std::optional<wire::Edge> edge) : outer_(outer), edge_(edge) {}

  void send(wire::Frame frame) override {
    outer_.send(edge_ ? wire::OnEdge::around(*edge_, std::move(frame)) : std::move(frame));
  }
  void flush() override { outer_.flush(); }
  std::size_t backlog_bytes() const override { return outer_.backlog_bytes(); }
  // The end reads the outer channel, and hands each edge its own messages.
  std::optional<wire::Frame> receive() override { return std::nullopt; }
  bool ended() const override { return outer_.ended(); }
  void watch(PollSet& set) const override { outer_.watch(set); }

 private:
  wire::Channel& outer_;
  std::optional<wire::Edge> edge_;
};

}  // namespace rdcp::engine
