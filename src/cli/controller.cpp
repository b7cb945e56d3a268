#include "controller.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "briefing.hpp"
#include "daemon_call.hpp"
#include "explain.hpp"
#include "rdcp/crypto/keys.hpp"

namespace rdcp::cli {
namespace {

using namespace std::chrono_literals;
using wire::Transport;
using wire::Type;

constexpr int kFramesPerTurn = 256;

// A peer may not turn a failure into success, or into a status that is not documented.
Status failure_status(Status claimed) {
  for (const Status status :
       {Status::usage, Status::incompatible, Status::selection, Status::start, Status::network,
        Status::storage, Status::interrupted, Status::partial, Status::timeout}) {
    if (claimed == status) return status;
  }
  return Status::protocol;
}

// As in rsync, a failure outranks a file that vanished, and that outranks --max-delete.
Status graver(Status a, Status b) {
  return a == Status::ok ? b : b == Status::ok ? a : std::min(a, b);
}

}  // namespace

Controller::Controller(const Command& command, const config::Site& site, State& state, Time started,
                       View& view, Printer& printer, int signal_fd)
    : command_(command),
      site_(site),
      view_(view),
      printer_(printer),
      signal_fd_(signal_fd),
      state_(state),
      started_(started),
      progress_(std::chrono::seconds(command.timeout_seconds), Clock::now()),
      parties_{Party{command.source, true, nullptr, progress_},
               Party{command.destination, false, nullptr, progress_}} {}

Ending Controller::run() {
  std::optional<Fatal> fatal;
  try {
    crypto::fill_random(secret_);
    for (const Error& notice : command_.notices) view_.problem("", notice);
    if (command_.copy.manifest) {
      const Location& copy = command_.destination;
      manifest_.emplace(command_.manifest, copy.remote() ? "" : copy.path);
    }
    if (command_.local()) shortcut_ = engine::make_shortcut();
    // ssh is started before any thread touches a device, as rdma_cm does not survive a fork.
    for (const bool remote : {true, false}) {
      for (Party& party : parties_) {
        if (party.location.remote() == remote) launch(party);
      }
    }
    route_until_done();
    // One that lacked the files which failed would later pass for proof that all is well.
    if (manifest_ && state_.of_files != Status::partial) {
      manifest_->commit();
    } else if (manifest_) {
      view_.problem("", Error(Status::ok, "not writing the manifest").because("files have failed"));
    }
  } catch (const Fatal& failure) {
    fatal = failure;
  } catch (...) {
    fatal.emplace("", current_error());
  }
  // Ctrl-C reaches ssh too, and its death may be noticed first.
  if (fatal && is_readable(signal_fd_)) {
    fatal.emplace("", Error(Status::interrupted, "interrupted").hint(kRunAgain));
  }
  if (fatal) ending_.fatal = {fatal->host, *fatal};
  ending_.of_files = state_.of_files;

  const Status status = ending_.status();
  const bool hurry = status == Status::interrupted || status == Status::timeout;
  shut_down(hurry ? Duration(500ms) : Duration(5s));
  ending_.lost = ending_.lost && ending_.began && !ending_.stuck && status != Status::interrupted;
  return ending_;
}

std::unique_ptr<launch::Launched> Controller::start_end(const Party& party) {
  const Location& where = party.location;
  if (!where.remote()) return launch::launch_here({.site = site_, .shortcut = shortcut_});
  if (!where.by_daemon()) {
    return launch::launch_by_ssh({command_.shell, where.user, where.host, command_.program});
  }
  const launch::DaemonCall call = call_for(where, command_, signal_fd_);
  try {
    const bool writes = !party.sends || command_.copy.remove_source_files;
    return launch::launch_by_daemon(call, {where.export_name, writes});
  } catch (Error& error) {
    throw Fatal(where.host, std::move(error));
  }
}

void Controller::launch(Party& party) {
  const Location& where = party.location;
  party.end = start_end(party);
  party.end->channel().send(wire::encode(wire::own_hello()));
  if (party.sends && where.remote() && command_.destination.remote() &&
      Fd(::open("/dev/tty", O_RDONLY | O_CLOEXEC))) {
    await_login(party);
  }
}

// Two logins must not ask for their passwords at once.
void Controller::await_login(Party& party) {
  for (PollSet set; serve(party, set), !party.greeted;) {
    if (prompting(party)) party.silence.renew();
    if (party.silence.run_out(Clock::now()))
      throw Fatal(party.location.host, party.end->explain_no_start());
    party.end->channel().flush();
    party.end->watch(set);
    set.add(signal_fd_);
    set.wait(wire::kHeartbeatPeriod);
    if (set.was_ready(signal_fd_)) throw Error(Status::interrupted, "interrupted");
  }
}

void Controller::route_until_done() {
  PollSet set;
  for (;;) {
    for (Party& party : parties_) serve(party, set);
    if (parties_[0].done && parties_[1].done) return;
    const Time now = Clock::now();
    if (now >= next_tick_) tick(now);
    for (Party& party : parties_) party.end->channel().flush();
    if (ending_.began && !jobs_assigned_) brief_parties();
    for (Party& party : parties_) party.end->watch(set);
    set.add(signal_fd_);
    set.wait(next_tick_ - now);
    if (set.was_ready(signal_fd_)) throw Error(Status::interrupted, "interrupted");
  }
}

void Controller::serve(Party& party, PollSet& set) {
  wire::Channel& channel = party.end->channel();
  relay_shell_messages(party);
  try {
    int taken = 0;
    for (; taken < kFramesPerTurn; ++taken) {
      std::optional<wire::Frame> frame = channel.receive();
      if (!frame) break;
      party.silence.renew();
      take(party, std::move(*frame));
    }
    if (taken == kFramesPerTurn) set.stay_awake();
    if (channel.ended() && !party.greeted) throw party.end->explain_no_start();
    if (channel.ended() && !party.done) {
      ending_.lost = party.location.remote();
      throw Error(Status::protocol, "the connection closed before the copy was complete")
          .hint(kRunAgain);
    }
  } catch (const Fatal&) {
    throw;
  } catch (Error& error) {
    throw Fatal(party.location.host, std::move(error));
  }
  if (party.reports_owed > 0 && !printer_.behind()) {
    channel.send(wire::encode(wire::ReportsTaken{std::exchange(party.reports_owed, 0)}));
  }
}

void Controller::take(Party& party, wire::Frame frame) {
  if (frame.type == Type::failure) fail_with(wire::decode<wire::Failure>(frame));
  if (!party.greeted) {
    party.hello = wire::decode<wire::Hello>(frame);
    wire::check_compatible(party.hello);
    party.greeted = true;
    ending_.began = other_than(party).greeted;
    return;
  }
  if (!jobs_assigned_) throw wire::unexpected(frame);
  if (wire::is_between_ends(frame.type)) {
    wire::Channel& onward = other_than(party).end->channel();
    if (onward.backlog_bytes() > wire::kMaxBacklogBytes)
      throw protocol_error("it ignores its windows");
    if (frame.type == Type::begin) {
      const auto begin = wire::decode<wire::Begin>(frame);
      ending_.one_empty_directory = begin.shape == wire::Begin::Shape::one_empty_directory;
      state_.landmarks.see(begin);
    }
    if (frame.type == Type::ready) state_.landmarks.see(wire::decode<wire::Ready>(frame));
    return onward.send(std::move(frame));
  }
  switch (frame.type) {
    case Type::heartbeat: {
      auto heartbeat = wire::decode<wire::Heartbeat>(frame);
      if (heartbeat.activity != heartbeat_of(party).activity) progress_.renew();
      return party.sends ? state_.hear_sender(std::move(heartbeat))
                         : state_.hear_receiver(std::move(heartbeat));
    }
    case Type::reports:
      return show(party, wire::decode<wire::Reports>(frame));
    case Type::lanes_up:
      return note_lanes(party, wire::decode<wire::LanesUp>(frame));
    case Type::inventory:
      return note_inventory(party, frame);
    case Type::done:
      party.done = true;
      return;
    default:
      throw wire::unexpected(frame);
  }
}

void Controller::fail_with(wire::Failure failure) {
  failure.error.status = failure_status(failure.error.status);
  ending_.lost = failure.error.status == Status::network && failure.obstacles.empty();
  if (failure.obstacles.empty()) throw std::move(failure.error);
  const Error refusal(Status::network,
                      fmt::format("cannot use --transport={}", name_of(command_.lanes.transport)));
  throw Fatal("", explain_obstacles(refusal, failure.obstacles, command_));
}

// Neither end has its job until both have their operands, or its first messages would arrive among
// the other's.
void Controller::brief_parties() {
  bool fed = true;
  for (Party& party : parties_) {
    // An end says nothing before its job, and has only to keep reading.
    const std::size_t before = party.operands.count();
    const bool has_all = party.operands.feed(command_, party.end->channel());
    if (has_all || party.operands.count() > before) party.silence.renew();
    fed = fed && has_all;
  }
  progress_.renew();
  jobs_assigned_ = fed;
  if (!fed) return;
  const bool compress = agree_on_features();
  for (Party& party : parties_) {
    wire::Job job = job_for(command_, party.sends);
    job.secret = secret_;
    job.lanes.compress = compress;
    party.end->channel().send(wire::encode(job));
    party.end->channel().flush();
  }
  if (command_.listed) command_.listed->spill.trim();
}

bool Controller::agree_on_features() {
  bool compress = command_.lanes.compress;
  for (const Party& party : parties_) {
    try {
      require_features(command_, party.hello);
    } catch (Error& error) {
      throw Fatal(party.location.host, std::move(error));
    }
    if (compress && !party.hello.has(wire::kCompression)) {
      compress = false;
      view_.problem(party.location.host,
                    Error(Status::ok, "ignoring -z")
                        .because(fmt::format("rdcp {} does not have it", party.hello.release)));
    }
  }
  return compress;
}

void Controller::show(Party& party, const wire::Reports& reports) {
  if (++party.reports_owed > wire::kReportWindow) throw protocol_error("it ignores its windows");
  for (const wire::Change& change : reports.changes) view_.change(change);
  if (manifest_ && !party.sends) manifest_->add(reports.sums);
  for (Error problem : reports.problems) {
    if (!ran_to_the_end(problem.status)) problem.status = Status::partial;
    state_.of_files = graver(state_.of_files, problem.status);
    view_.problem(party.location.host, problem);
  }
}

void Controller::note_inventory(const Party& party, const wire::Frame& frame) {
  State::Checkup& checkup = checkup_of(party);
  if (!command_.display.doctor || checkup.inventory) throw wire::unexpected(frame);
  const bool small = frame.body.size() <= wire::Inventory::kMaxBytes;
  auto inventory = small ? wire::decode<wire::Inventory>(frame) : wire::Inventory{};
  if (!small || !inventory.fits()) throw protocol_error("its inventory is too large");
  checkup = {party.hello.release, std::move(inventory)};
}

void Controller::note_lanes(const Party& party, const wire::LanesUp& lanes) {
  if (command_.display.doctor) {
    checkup_of(party).lanes = lanes;
  } else if (misses_rails(lanes, command_) &&
             !std::exchange(state_.told_of_rails.at(party.sends), true)) {
    view_.problem("", explain_left_out(lanes.left_out, command_));
  }
  if (state_.back_end != wire::Io::threads) state_.back_end = lanes.back_end;
  if (!party.sends) return;
  if (++sets_of_lanes_ > 3 || lanes.links.size() > wire::kMaxLanes) {
    throw protocol_error("it reports too many lanes");
  }
  const bool first = !state_.lanes;
  state_.hear_lanes(lanes);
  if (!lanes.obstacles.empty()) {
    const bool tcp = lanes.plan.transport == Transport::tcp;
    const Error notice = explain_obstacles(
        Error(Status::ok,
              tcp ? "using TCP" : fmt::format("using the {} tunnel", state_.tunnel_name())),
        lanes.obstacles, command_);
    if (std::exchange(state_.fallback_reason, notice.cause) != notice.cause &&
        !command_.display.doctor)
      view_.problem("", notice);
  }
  if (!first) return;
  for (const Error& notice : explain_shortfalls(lanes, command_)) view_.problem("", notice);
}

// These have no window, so when the user's reader is far behind they are dropped.
void Controller::relay_shell_messages(Party& party) {
  for (const std::string& line : party.end->take_messages()) {
    if (!printer_.behind()) view_.shell_message(line);
  }
}

void Controller::tick(Time now) {
  next_tick_ = now + wire::kHeartbeatPeriod;
  state_.seconds = std::chrono::duration<double>(now - started_).count();
  for (Party& party : parties_) {
    if (party.greeted) party.end->channel().send(wire::encode(wire::Heartbeat{}));
  }
  // Until both have logged in, the terminal may be ssh's.
  if (parties_[0].greeted && parties_[1].greeted && !printer_.behind()) view_.progress(state_);
  check_patience(now);
}

void Controller::check_patience(Time now) {
  const bool logging_in = !parties_[0].greeted || !parties_[1].greeted;
  const auto seconds = fmt::format("{} s", command_.timeout_seconds);
  for (Party& party : parties_) {
    if (party.greeted ? logging_in || party.done : prompting(party)) party.silence.renew();
    if (!party.silence.run_out(now)) continue;
    ending_.lost = party.location.remote();
    throw Fatal(
        party.location.host,
        party.greeted
            ? Error(Status::timeout, "no word from the other end for " + seconds).hint(kRunAgain)
            : party.end->explain_no_start());
  }
  // The ends wait for a user who is slow to read, and that is no fault of theirs.
  if (logging_in || printer_.behind()) progress_.renew();
  if (!progress_.run_out(now)) return;
  const Party& blamed = parties_.at(state_.receiver.busy_with.empty() ? 0 : 1);
  const std::string& path = heartbeat_of(blamed).busy_with;
  throw Fatal(path.empty() ? "" : blamed.location.host,
              Error(Status::timeout, "no progress for " + seconds + (path.empty() ? "" : " on"))
                  .on(path)
                  .hint("--timeout sets the limit; " + std::string(kRunAgain)));
}

void Controller::shut_down(Duration grace) {
  const Time deadline = Clock::now() + grace;
  for (Party& party : parties_) {
    if (party.end) party.end->hang_up();
  }
  for (Party& party : parties_) {
    if (!party.end) continue;
    if (!party.end->await_exit(deadline)) ending_.stuck = true;
    relay_shell_messages(party);
  }
}

Ending run_controller(const Command& command, const config::Site& site, State& state, Time started,
                      View& view, Printer& printer, int signal_fd) {
  auto controller =
      std::make_unique<Controller>(command, site, state, started, view, printer, signal_fd);
  Ending ending = controller->run();
  if (ending.stuck) (void)controller.release();  // NOLINT: the process exits before it is missed
  return ending;
}

}  // namespace rdcp::cli
