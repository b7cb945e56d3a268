#include "report.hpp"

#include <fmt/format.h>

#include "rdcp/net/inventory.hpp"
#include "rdcp/session/explain.hpp"

namespace rdcp::cli {
namespace {

using wire::Obstacle;
using Side = Obstacle::Side;

// Adds a finding unless it is a duplicate, as both ends may report the same obstacle.
void add(Report& report, const Command& command, const Obstacle& found, bool problem) {
  const std::string message = session::sentence_of(found, {command.source, command.destination});
  for (const Report::Finding& earlier : report.findings) {
    if (earlier.message == message) return;
  }
  report.findings.push_back({problem, found.code.empty() ? "refused" : found.code,
                             found.side == Side::sender ? report.peer : "", message, found.remedy});
}

void add_host(Report& report, const Command& command, const State::Checkup& checkup, Side side) {
  if (!checkup.inventory) return;
  const bool remote = side == Side::sender;
  report.hosts.push_back({remote ? report.peer : "", checkup.release, *checkup.inventory});
  net::Diagnosis diagnosis =
      net::diagnose(*checkup.inventory,
                    session::job_for(command, {command.source, command.destination}, remote).lanes);
  for (auto* list : {&diagnosis.problems, &diagnosis.notes}) {
    for (Obstacle& found : *list) {
      found.side = side;
      add(report, command, found, list == &diagnosis.problems);
    }
  }
  report.usable = report.peer.empty() && !diagnosis.usable.empty();
}

void add_paths(Report& report, const wire::LanesUp& here, const wire::LanesUp& there) {
  for (std::size_t lane = 0; lane < std::min(here.links.size(), there.links.size()); ++lane) {
    const auto same = std::ranges::find_if(report.paths, [&](const auto& path) {
      return path.here.shares_rail_with(here.links[lane]);
    });
    if (same == report.paths.end()) {
      report.paths.push_back({here.plan, 1, here.links[lane], there.links[lane]});
    } else {
      ++same->lanes;
    }
  }
  report.usable = here.plan.transport == wire::Transport::rdma;
}

// RoCE uses the connecting side's MTU, so a mismatch can break a copy that the other host starts.
void compare_mtus(Report& report, const Command& command, const Report::Path& path) {
  const wire::Port& ours = path.here.port;
  const wire::Port& theirs = path.there.port;
  const bool roce = path.here.path && path.here.path->lid == 0;
  if (!roce || ours.rdma_mtu == theirs.rdma_mtu) return;
  add(report, command,
      {.cause = fmt::format("the RDMA MTU is {} at {} and {} at {}", ours.rdma_mtu, ours.address,
                            theirs.rdma_mtu, theirs.address),
       .remedy = "set one MTU on both interfaces and on the switches between them, or a "
                 "copy that the host with the larger one starts will lose its packets",
       .code = "mtu_mismatch"},
      false);
}

}  // namespace

std::uint64_t Report::Path::round_trip_microseconds() const {
  return std::max(here.round_trip_microseconds, there.round_trip_microseconds);
}

std::uint32_t Report::Path::mtu() const {
  return here.path ? here.path->mtu : std::min(here.port.rdma_mtu, there.port.rdma_mtu);
}

// Only an InfiniBand path record takes the switches between the ports into account.
std::uint32_t Report::Path::megabits() const {
  if (here.path && here.path->lid != 0 && here.path->megabits != 0) return here.path->megabits;
  return std::min(here.port.megabits, there.port.megabits);
}

Report make_report(const State& state, const Command& command) {
  const auto& [far, near] = state.checkups;
  Report report{.peer = command.source.host};
  add_host(report, command, near, Side::receiver);
  add_host(report, command, far, Side::sender);
  if (far.lanes && near.lanes) {
    add_paths(report, *near.lanes, *far.lanes);
    // The listener's list has the true cause where the connector saw only a refusal.
    for (const auto* list : {&far.lanes->obstacles, &near.lanes->left_out, &far.lanes->left_out}) {
      for (const Obstacle& obstacle : *list) add(report, command, obstacle, true);
    }
    for (const Report::Path& path : report.paths) compare_mtus(report, command, path);
  }
  std::stable_partition(report.findings.begin(), report.findings.end(),
                        [](const Report::Finding& finding) { return !finding.problem; });
  return report;
}

}  // namespace rdcp::cli
