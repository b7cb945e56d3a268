#include "controller.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "briefing.hpp"
#include "explain.hpp"
#include "rdcp/crypto/keys.hpp"

namespace rdcp::cli {

using wire::Type;

Controller::Controller(const Command& command, const Setting& setting, State& state, Time started)
    : command_(command),
      setting_(setting),
      view_(setting.view),
      state_(state),
      started_(started),
      progress_(command),
      parties_{Party{command.source, true, silence_limit(command)},
               Party{command.destination, false, silence_limit(command)}} {}

Ending Controller::run() {
  std::optional<HostError> fatal;
  try {
    crypto::fill_random(secret_);
    for (const Error& notice : command_.notices) view_.problem("", notice);
    if (command_.copy.manifest) manifest_ = std::make_unique<Manifest>(command_);
    // ssh is started before any thread touches a device, as rdma_cm does not survive a fork.
    for (const bool remote : {true, false}) {
      for (Party& party : parties_) {
        if (party.location.remote() == remote) launch(party);
      }
    }
    route_until_done();
    if (manifest_) conclude_manifest(state_.of_files != Status::partial);
  } catch (const HostError& failure) {
    fatal = failure;
  } catch (...) {
    fatal.emplace("", current_error());
  }
  try {
    if (manifest_ && command_.copy.removes_sources()) conclude_manifest(false);
  } catch (...) {
    view_.problem("", current_error());
  }
  // Ctrl-C reaches ssh too, and its death may be noticed first.
  if (fatal && is_readable(setting_.signal_fd)) {
    fatal.emplace("", Error(Status::interrupted, "interrupted").hint(kRunAgain));
  }
  ending_.began = all_greeted();
  if (fatal) ending_.fatal = {fatal->host, *fatal};
  ending_.of_files = state_.of_files;

  shut_down(ending_.grace());
  ending_.lost =
      ending_.lost && ending_.began && !ending_.stuck && ending_.status() != Status::interrupted;
  return ending_;
}

// One that lacked the files which failed would later pass for proof that all is well.
void Controller::conclude_manifest(bool whole) {
  const std::unique_ptr<Manifest> manifest = std::move(manifest_);
  if (whole) {
    manifest->commit();
  } else if (command_.copy.removes_sources()) {
    manifest->commit_unfinished();
  } else {
    view_.problem("", Error(Status::ok, "not writing the manifest").because("files have failed"));
  }
}

void Controller::launch(Party& party) {
  const Location& where = party.location;
  try {
    party.start(setting_.launcher);
  } catch (Error& error) {
    throw HostError(where.by_daemon() ? where.host : "", std::move(error));
  }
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
      throw HostError(party.location.host, party.end->explain_no_start());
    party.channel().flush();
    party.end->watch(set);
    set.add(setting_.signal_fd);
    set.wait(wire::kHeartbeatPeriod);
    if (set.was_ready(setting_.signal_fd)) throw Error(Status::interrupted, "interrupted");
  }
}

void Controller::route_until_done() {
  PollSet set;
  for (;;) {
    for (Party& party : parties_) serve(party, set);
    if (parties_[0].done && parties_[1].done) return;
    if (!manifest_behind() && !setting_.printer.behind()) {
      for (Party& party : parties_) party.take_more_reports();
    }
    const Time now = Clock::now();
    if (now >= next_tick_) tick(now);
    for (Party& party : parties_) party.channel().flush();
    if (all_greeted() && !jobs_assigned_) brief_parties();
    for (Party& party : parties_) party.end->watch(set);
    set.add(setting_.signal_fd);
    set.wait(next_tick_ - now);
    if (set.was_ready(setting_.signal_fd)) throw Error(Status::interrupted, "interrupted");
  }
}

void Controller::serve(Party& party, PollSet& set) {
  try {
    party.serve(setting_, set, [&](wire::Frame frame) { take(party, std::move(frame)); });
  } catch (const HostError&) {
    throw;
  } catch (Error& error) {
    if (party.greeted && party.channel().ended()) ending_.lost = party.location.remote();
    throw HostError(party.location.host, std::move(error));
  }
}

void Controller::take(Party& party, wire::Frame frame) {
  if (frame.type == Type::failure) fail_with(wire::decode<wire::Failure>(frame));
  if (!jobs_assigned_) throw wire::unexpected(frame);
  if (wire::is_between_ends(frame.type)) {
    wire::Channel& onward = other_than(party).channel();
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
  ending_.lost = failure.error.status == Status::network && failure.obstacles.empty();
  const bool of_lanes = !failure.obstacles.empty();
  Error error = explain_failure(std::move(failure), command_);
  if (of_lanes) throw HostError("", std::move(error));
  throw std::move(error);
}

// Neither end has its job until both have their operands, or its first messages would arrive among
// the other's.
void Controller::brief_parties() {
  bool fed = true;
  for (Party& party : parties_) fed = party.feed(command_) && fed;
  progress_.renew();
  jobs_assigned_ = fed;
  if (!fed) return;
  for (Party& party : parties_) {
    wire::Job job = job_for(command_, party.sends);
    job.secret = secret_;
    party.channel().send(wire::encode(job));
    party.channel().flush();
  }
  if (command_.listed) command_.listed->spill.trim();
}

void Controller::show(Party& party, const wire::Reports& reports) {
  state_.of_files = graver(state_.of_files, party.show(reports, view_));
  if (manifest_ && !party.sends) manifest_->add(reports.sums);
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
  lanes_reported_ += lanes.links.size() + (lanes.links.empty() ? 1 : 0);
  if (lanes_reported_ > wire::kMaxLanesEver || lanes.links.size() > wire::kMaxLanes) {
    throw protocol_error("it reports too many lanes");
  }
  const bool first = !state_.lanes;
  state_.by_srun = setting_.launcher.used_only_srun();
  state_.hear_lanes(lanes);
  if (!lanes.obstacles.empty()) {
    const Error notice = explain_fallback(lanes, state_.tunnel_name(), command_);
    if (std::exchange(state_.fallback_reason, notice.cause) != notice.cause &&
        !command_.display.doctor)
      view_.problem("", notice);
  }
  if (!first) return;
  for (const Error& notice : explain_shortfalls(lanes, command_)) view_.problem("", notice);
}

void Controller::tick(Time now) {
  next_tick_ = now + wire::kHeartbeatPeriod;
  state_.seconds = std::chrono::duration<double>(now - started_).count();
  for (Party& party : parties_) {
    if (party.greeted) party.channel().send(wire::encode(wire::Heartbeat{}));
  }
  // Until both have logged in, the terminal may be ssh's.
  if (all_greeted() && !setting_.printer.behind()) view_.progress(state_);
  check_patience(now);
}

void Controller::check_patience(Time now) {
  const bool logging_in = !all_greeted();
  for (Party& party : parties_) {
    if (party.greeted ? logging_in || party.done : prompting(party)) party.silence.renew();
    if (!party.silence.run_out(now)) continue;
    ending_.lost = party.location.remote();
    throw HostError(party.location.host, party.explain_silence(command_));
  }
  // The ends wait for a user who is slow to read, and that is no fault of theirs.
  if (logging_in || setting_.printer.behind()) progress_.renew();
  const Party& blamed = parties_.at(state_.receiver.busy_with.empty() ? 0 : 1);
  const bool of_manifest = manifest_behind();
  const std::string& path = of_manifest ? command_.manifest : heartbeat_of(blamed).busy_with;
  const std::optional<Error> stall = progress_.check(now, path);
  if (!stall) return;
  const std::string host = of_manifest || path.empty() ? "" : blamed.location.host;
  if (stall->status != Status::ok) throw HostError(host, *stall);
  view_.problem(host, *stall);
}

void Controller::shut_down(Duration grace) {
  const Time deadline = Clock::now() + grace;
  for (Party& party : parties_) {
    if (party.end) party.end->hang_up();
  }
  for (Party& party : parties_) {
    if (!party.end) continue;
    if (!party.end->await_exit(deadline) && !party.end->kill()) ending_.stuck = true;
    party.relay_shell_messages(setting_);
  }
}

Ending run_controller(const Command& command, const Setting& setting, State& state, Time started) {
  auto controller = std::make_unique<Controller>(command, setting, state, started);
  Ending ending = controller->run();
  if (ending.stuck) (void)controller.release();  // NOLINT: the process exits before it is missed
  return ending;
}

}  // namespace rdcp::cli
