// The findings of --doctor, as text or JSON. A Report's strings are unescaped, and may be a peer's.
#pragma once

#include "rdcp/cli/command.hpp"
#include "rdcp/session/state.hpp"

namespace rdcp::cli {

using session::State;

struct Report {
  struct Host {
    std::string name;  // empty for this host
    std::string release;
    wire::Inventory inventory;
  };

  // A rail, as both its ends see it.
  struct Path {
    wire::LanePlan plan;
    std::uint32_t lanes = 0;
    wire::LinkInfo here;  // the rail's first lane
    wire::LinkInfo there;

    std::uint64_t round_trip_microseconds() const;
    std::uint32_t mtu() const;
    std::uint32_t megabits() const;  // 0 if unknown
  };

  struct Finding {
    bool problem = false;  // it makes a port, or all RDMA, unusable
    std::string code;
    std::string host;  // empty for this host, or for the network between the two
    std::string message;
    std::string remedy;
  };

  std::vector<Host> hosts;
  std::string peer;  // empty if only this host was asked about
  std::vector<Path> paths;
  std::vector<Finding> findings;
  bool usable = false;
};

// Builds the report from what the ends have sent. This host is the receiver.
Report make_report(const State& state, const Command& command);

std::string report_as_text(const Report& report);
std::string report_as_json(const Report& report);

}  // namespace rdcp::cli
