#include "rdcp/session/briefing.hpp"

#include "rdcp/base/address.hpp"

namespace rdcp::session {

wire::Rendezvous rendezvous_for(const Route& route, bool sends) {
  // An end that this host could reach is the one more likely to be reachable, and a daemon's
  // firewall is the most likely to let lanes in.
  const auto reach = [](const Location& end) { return std::pair(end.by_daemon(), end.remote()); };
  const bool sender_listens = reach(route.sender) > reach(route.receiver);
  const std::string& listener = (sender_listens ? route.sender : route.receiver).host;
  // An address is as this host sees it, which is no guide for a third host. A name may be known
  // only to ssh.
  const bool dialable = route.sender.remote() != route.receiver.remote() &&
                        (listener == "localhost" || Address::parse(listener));
  return {sends == sender_listens, dialable ? listener : ""};
}

wire::Job job_for(const JobSpec& spec, const Route& route, bool sends) {
  wire::Job job{.sends = sends,
                .remote_source = route.sender.remote(),
                .remote_destination = route.receiver.remote(),
                .destination = sends ? "" : spec.destination.path,
                .copy = spec.copy,
                .lanes = spec.lanes,
                .disk = spec.disk,
                .rendezvous = rendezvous_for(route, sends),
                .report_changes = spec.report_changes,
                .report_unchanged = spec.report_unchanged,
                .timeout_seconds = spec.timeout_seconds,
                .from_stdin = spec.from_stdin,
                .to_stdout = spec.to_stdout,
                .speed_test = spec.speed_test,
                .doctor = spec.doctor,
                .nodes = static_cast<std::uint32_t>(spec.destination.hosts.size()),
                .report_sums = spec.copy.manifest};
  if (spec.listed) job.base = spec.source.path;
  // --rdma-device is for this host's end. If it has none, or in a broadcast, it is for all ends.
  const bool remote = sends ? job.remote_source : job.remote_destination;
  if (remote && !spec.broadcasts() && job.remote_source != job.remote_destination) {
    job.lanes.fabric.devices.clear();
  }
  return job;
}

}  // namespace rdcp::session
