#include "server.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "landlock.hpp"
#include "privileges.hpp"
#include "rdcp/base/host.hpp"
#include "rdcp/net/endpoint.hpp"
#include "transfer_log.hpp"

namespace rdcp::daemon {
namespace {

// Returns the first fields of a line about a client that gets no transfer.
LogLine client_line(std::string_view event, const Settings& settings, const Client& client,
                    const std::string& user) {
  LogLine line(event);
  const Key* key = settings.find_key(client.identity);
  if (client.uid) {
    line.add("user", user.empty() ? std::to_string(*client.uid) : user);
  } else {
    line.add("key", key != nullptr ? key->name : "");
  }
  return line.add("peer", net::endpoint_of(client.peer).text());
}

}  // namespace

Server::Server(Options options, Settings settings, engine::Schedule& shared_rate)
    : options_(std::move(options)),
      settings_(std::move(settings)),
      shared_rate_(shared_rate),
      signals_(catch_signals({SIGHUP, SIGTERM, kStopSignal, kRevokeSignal, SIGCHLD})),
      authenticator_(settings_) {
  if (!signals_) throw system_error(Status::start, "cannot catch signals");
  shared_rate_.set_rate(settings_.max_rate);
  authenticator_.listen_on(settings_.listen);
  for (const auto& [setting, user] : settings_.absent_users) {
    LogLine("disabled")
        .add("setting", setting)
        .add("user", user)
        .add("error", "this host has no such user")
        .write();
  }
  LogLine("started")
      .add("version", RDCP_VERSION)
      .add("keys", settings_.keys.size())
      .add("exports", settings_.exports.size())
      .add("landlock", has_landlock() ? "yes" : "no")
      .write();
}

std::optional<Server::Errand> Server::run() {
  for (PollSet set; !stopping_ || !children_.empty();) {
    set.add(signals_.get());
    authenticator_.watch(set);
    for (const Lookup& lookup : lookups_) set.add(lookup.answer.fd());
    set.wait();
    take_signals();
    std::vector<Client> clients = authenticator_.advance(set);
    if (std::optional<Errand> errand = take_answers(set)) return errand;
    for (Client& client : clients) {
      std::optional<Errand> errand =
          client.uid ? look_up(std::move(client)) : answer(std::move(client), nullptr);
      if (errand) return errand;
    }
  }
  LogLine("stopped").write();
  return std::nullopt;
}

void Server::take_signals() {
  while (const int signal = take_signal(signals_.get())) {
    if (signal == SIGCHLD) reap();
    if (signal == SIGHUP) reload();
    if (signal == SIGTERM || signal == kStopSignal) stop(signal == kStopSignal);
  }
}

void Server::reload() {
  try {
    Settings fresh = load_settings(options_, CheckLevel::text);
    if (!stopping_) authenticator_.listen_on(fresh.listen);
    settings_ = std::move(fresh);
    shared_rate_.set_rate(settings_.max_rate);
    LogLine("reloaded")
        .add("keys", settings_.keys.size())
        .add("exports", settings_.exports.size())
        .write();
  } catch (const Error& error) {
    // Whoever removed a key, or its file, meant it to stop working, whatever else is wrong.
    std::erase_if(settings_.keys, [&](const auto& entry) {
      if (should_keep_key(*entry.second, options_)) return false;
      LogLine("revoked").add("key", entry.second->name).write();
      return true;
    });
    LogLine("not-reloaded").add("error", error.message()).write();
  }
  end_revoked_transfers();
}

void Server::end_revoked_transfers() const {
  const auto is_still_granted = [&](const Child& child) {
    try {
      const wire::Open open{child.grant.export_name, child.grant.writes};
      return grant_for(settings_, child.client, open).covers(child.grant);
    } catch (const Error&) {
      return false;
    }
  };
  for (const auto& [pid, child] : children_) {
    if (!is_still_granted(child)) ::kill(pid, kRevokeSignal);
  }
}

void Server::stop(bool at_once) {
  authenticator_.close();
  lookups_.clear();
  if (!std::exchange(stopping_, true)) {
    LogLine("stopping").add("transfers", children_.size()).write();
  }
  if (!at_once) return;
  for (const auto& [pid, child] : children_) ::kill(pid, kStopSignal);
}

void Server::reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    const auto gone = children_.extract(pid);
    // The alarm cuts short only the cleaning up, which comes after the child's own line.
    if (!gone || !WIFSIGNALED(status) || WTERMSIG(status) == SIGALRM) continue;
    transfer_line("transfer", gone.mapped().grant, gone.mapped().client.peer, pid)
        .add("result", "failed")
        .add("error", fmt::format("its process was killed by signal {}", WTERMSIG(status)))
        .write();
  }
}

std::optional<Server::Errand> Server::look_up(Client client) {
  try {
    check_room(client);
    std::array<int, 2> ends{-1, -1};
    const pid_t pid = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
    Fd reading(ends[0]);
    Fd writing(ends[1]);
    if (pid < 0) throw system_error(Status::start, "rdcpd cannot start a process");
    if (pid == 0) return UserQuestion{client.uid.value(), settings_.groups, std::move(writing)};
    UserAnswer awaited(std::move(reading));
    lookups_.push_back({std::move(client), std::move(awaited)});
  } catch (const Error& refusal) {
    refuse(std::move(client), "", refusal);
  }
  return std::nullopt;
}

std::optional<Server::Errand> Server::take_answers(const PollSet& set) {
  for (auto next = lookups_.begin(); next != lookups_.end();) {
    const auto lookup = next++;
    if (!set.was_ready(lookup->answer.fd()) || !lookup->answer.read_more()) continue;
    Lookup over = std::move(*lookup);
    lookups_.erase(lookup);
    if (std::optional<Errand> errand = answer(std::move(over.client), &over.answer)) return errand;
  }
  return std::nullopt;
}

std::optional<Server::Errand> Server::answer(Client client, const UserAnswer* found) {
  Principal principal{client.peer, client.identity, client.uid};
  try {
    if (found != nullptr) principal.user = found->user();
    if (client.open.name.empty()) {
      wire::Frame list = wire::encode(exports_for(settings_, principal));
      client_line("listed", settings_, client, principal.user.name).write();
      authenticator_.dismiss(std::move(client), std::move(list));
      return std::nullopt;
    }
    Grant grant = grant_for(settings_, principal, client.open);
    check_room(client);
    Fd socket(::fcntl(client.socket, F_DUPFD_CLOEXEC, 0));
    const pid_t pid = socket ? ::fork() : -1;
    if (pid < 0) throw system_error(Status::start, "rdcpd cannot start a process");
    if (pid == 0) return Session{std::move(client), std::move(grant), settings_.site};
    children_[pid] = {std::move(grant), principal, std::move(socket)};
  } catch (const Error& refusal) {
    refuse(std::move(client), principal.user.name, refusal);
  }
  return std::nullopt;
}

void Server::refuse(Client client, const std::string& user, const Error& refusal) {
  client_line("refused", settings_, client, user)
      .add("export", client.open.name)
      .add("error", refusal.message())
      .write();
  authenticator_.dismiss(std::move(client), wire::encode(wire::Failure{refusal, {}}));
}

// A lookup counts as a connection, as it has a process too.
void Server::check_room(const Client& client) const {
  const auto check = [](std::size_t count, std::uint32_t most, const char* limit) {
    if (count < most) return;
    throw Error(Status::start, "rdcpd is busy")
        .because(fmt::format("{}, {}, is reached", limit, most))
        .hint("try again later");
  };
  check(children_.size() + lookups_.size(), settings_.max_connections, "its max_connections");
  const auto is_the_same = [&](const auto& other) {
    return other.identity == client.identity && other.uid == client.uid;
  };
  std::size_t own = 0;
  for (const auto& [pid, child] : children_) own += is_the_same(child.client) ? 1 : 0;
  for (const Lookup& lookup : lookups_) own += is_the_same(lookup.client) ? 1 : 0;
  if (client.uid)
    return check(own, settings_.max_connections_per_user, "its max_connections_per_user");
  check(own, key_of(settings_, client.identity).max_connections, "this key's max_connections");
}

}  // namespace rdcp::daemon
