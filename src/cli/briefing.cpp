#include "briefing.hpp"

#include "rdcp/base/address.hpp"

namespace rdcp::cli {
namespace {

// --rdma-device is for this host's end. If it has none, or in a broadcast, it is for all.
bool devices_are_for(const Command& command, const Location& end) {
  return !end.remote() || command.broadcasts() ||
         (command.source.remote() && command.destination.remote());
}

}  // namespace

std::string address_if_dialable(const std::string& host) {
  return host == "localhost" || Address::parse(host) ? host : "";
}

wire::Job job_for(const Command& command, bool sends) {
  // An end that this host could reach is the one more likely to be reachable, and a daemon's
  // firewall is the most likely to let lanes in.
  const auto reach = [](const Location& end) { return std::pair(end.by_daemon(), end.remote()); };
  const bool sender_listens = reach(command.source) > reach(command.destination);
  const std::string& listener = (sender_listens ? command.source : command.destination).host;

  wire::Job job{.sends = sends,
                .remote_source = command.source.remote(),
                .remote_destination = command.destination.remote(),
                .destination = sends ? "" : command.destination.path,
                .copy = command.copy,
                .lanes = command.lanes,
                .disk = command.disk,
                .meeting = {sends == sender_listens, ""},
                .report_changes = command.display.shows_changes(),
                .report_unchanged = command.display.unchanged,
                .timeout_seconds = command.timeout_seconds,
                .from_stdin = command.from_stdin,
                .to_stdout = command.to_stdout,
                .speed_test = command.display.speed_test,
                .doctor = command.display.doctor,
                .nodes = static_cast<std::uint32_t>(command.destination.hosts.size())};
  if (command.files_from) job.base = command.source.path;
  // An address is as this host sees it, which is no guide for a third.
  if (command.source.remote() != command.destination.remote()) {
    job.meeting.listener_address = address_if_dialable(listener);
  }
  if (!devices_are_for(command, sends ? command.source : command.destination)) {
    job.lanes.selection.devices.clear();
  }
  return job;
}

}  // namespace rdcp::cli
