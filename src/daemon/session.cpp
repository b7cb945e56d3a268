#include "session.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "landlock.hpp"
#include "privileges.hpp"
#include "rdcp/base/host.hpp"
#include "rdcp/base/spill.hpp"
#include "rdcp/engine/end.hpp"
#include "rdcp/fs/reach.hpp"
#include "rdcp/net/inventory.hpp"
#include "rdcp/net/socket.hpp"
#include "transfer_log.hpp"

namespace rdcp::daemon {
namespace {

// The origin of a broadcast has two edges, and takes on more when relays fail. Each has lanes of
// its own, so one client must not be able to ask for any number.
constexpr std::size_t kMostEdges = 8;

// The directory is opened as the user, because NFS may refuse root what it allows the user.
void enter_export(const Grant& grant, Fd& spill_file, TransferLog& log) {
  const Account account = find_account(grant.user);
  become(account);
  if (grant.writes) spill_file = open_spill_file();
  Fd directory = open_export_directory(expand_user(grant.path, account.name));
  // A vendor's libraries may lie where Landlock would not let them be read.
  if (std::error_code none; std::filesystem::exists("/sys/class/infiniband", none))
    (void)net::rdma_library_failure();
  restrict_to(directory, grant.writes);
  log.set_export(directory.get());
  fs::confine_to(std::move(directory));
  if (grant.rules.umask) ::umask(*grant.rules.umask);
  fs::impose({grant.rules.umask.value_or(0), grant.rules.add_only,
              std::bind_front(&TransferLog::altered, &log)});
}

void send_refusal(wire::Channel& channel, const Error& error) {
  const Time deadline = Clock::now() + std::chrono::seconds(5);
  channel.send(wire::encode(wire::Failure{error, {}}));
  for (PollSet set; Clock::now() < deadline; set.wait(deadline - Clock::now())) {
    channel.flush();
    if (channel.receive()) set.stay_awake();
    if (channel.ended()) return;
    channel.watch(set);
  }
}

Error why_stopped(int signal) {
  return signal == kRevokeSignal
             ? Error(Status::start, "rdcpd has withdrawn this client's access to the export")
             : Error(Status::network, "rdcpd was told to stop the transfer").hint(kRunAgain);
}

}  // namespace

void run_session(Session session, engine::Schedule& shared_rate) {
  TransferLog log(session.grant, session.client.peer);
  // The daemon takes a death by this signal to have been logged, and the user could send it.
  (void)std::signal(SIGALRM, SIG_IGN);
  wire::Channel& channel = *session.client.channel;
  const Fd signals = catch_signals({kStopSignal, kRevokeSignal});
  engine::Environment environment{
      .site = session.site,
      .shared_rate = &shared_rate,
      .most_edges = kMostEdges,
      .check_job =
          [&](const wire::Job& job, const Strings& sources) {
            log.begin(job, sources);
            check_job(session.grant, job);
          },
      .stop_fd = signals.get(),
      .why_stopped = [&] { return why_stopped(take_signal(signals.get())); },
      .on_closing =
          [&](const engine::Outcome& outcome) {
            log.end(outcome);
            (void)std::signal(SIGALRM, SIG_DFL);
            ::alarm(engine::kCleanUpSeconds);
          }};
  Fd spill_file;
  try {
    environment.reached_at = net::local_address(session.client.socket).text();
    enter_export(session.grant, spill_file, log);
    environment.spill_file = spill_file.get();
  } catch (const Error& error) {
    const Error refusal = Error(Status::start, "cannot open the export")
                              .on(session.grant.export_name)
                              .because(error.as_cause())
                              .hint(error.remedy);
    // Where an export lies is for the administrator to know, and not the client.
    const std::string path = expand_user(session.grant.path, session.grant.user);
    log.end({.error = Error(refusal).on(path)});
    return send_refusal(channel, refusal);
  }
  engine::serve(channel, environment);
}

}  // namespace rdcp::daemon
