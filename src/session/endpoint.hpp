#pragma once

#include "rdcp/base/watchdog.hpp"
#include "rdcp/launch/launched.hpp"
#include "rdcp/session/topology.hpp"

namespace rdcp::session {

// One try of one end, as the Coordinator sees it. Whether the end is a thread here or a process far
// away makes no difference.
struct Endpoint {
  wire::Channel& channel() const { return process->channel(); }
  void send(const auto& message) const { channel().send(wire::encode(message)); }

  // Returns the next frame that is not the Hello. Throws if the end has gone before it was done.
  std::optional<wire::Frame> receive();
  // Sends more of the sources and the filter rules, no faster than the end takes them. Returns true
  // once all are queued.
  bool feed(const JobSpec& spec);
  Error explain_silence(const JobSpec& spec) const;

  EndId id;
  Location location;
  Watchdog silence;
  std::unique_ptr<launch::Launched> process;  // null until the end is launched
  std::optional<wire::Hello> hello;
  std::array<std::size_t, 3> fed{};  // how many paths, listed paths and rules it has been sent
  wire::Heartbeat heartbeat;
  std::uint32_t reports_owed = 0;  // Reports frames that no ReportsTaken has counted yet
  bool done = false;
};

}  // namespace rdcp::session
