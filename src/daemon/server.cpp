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

Server::Server(Options options, Settings settings, engine::Schedule& shared_rate)
    : options_(std::move(options)),
      settings_(std::move(settings)),
      shared_rate_(shared_rate),
      signals_(catch_signals({SIGHUP, SIGTERM, kStopSignal, kRevokeSignal, SIGCHLD})),
      authenticator_([this](const std::string& identity) {
        const Key* key = settings_.find_key(identity);
        return key != nullptr ? &key->secret : nullptr;
      }) {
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

std::optional<Session> Server::run() {
  for (PollSet set; !stopping_ || !children_.empty();) {
    set.add(signals_.get());
    authenticator_.watch(set);
    set.wait();
    take_signals();
    for (Client& client : authenticator_.advance(set)) {
      if (std::optional<Session> session = answer(std::move(client))) return session;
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
      const Key& key = key_of(settings_, child.identity);
      return grant_for(settings_, key, child.peer, open).covers(child.grant);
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
    transfer_line("transfer", gone.mapped().grant, gone.mapped().peer, pid)
        .add("result", "failed")
        .add("error", fmt::format("its process was killed by signal {}", WTERMSIG(status)))
        .write();
  }
}

std::optional<Session> Server::answer(Client client) {
  const std::string peer = net::endpoint_of(client.peer).text();
  std::string key_name;
  try {
    const Key& key = key_of(settings_, client.identity);
    key_name = key.name;
    if (client.open.name.empty()) {
      LogLine("listed").add("key", key.name).add("peer", peer).write();
      wire::Frame list = wire::encode(exports_for(settings_, key, client.peer));
      authenticator_.dismiss(std::move(client), std::move(list));
      return std::nullopt;
    }
    Grant grant = grant_for(settings_, key, client.peer, client.open);
    check_room(key);
    Fd socket(::fcntl(client.socket, F_DUPFD_CLOEXEC, 0));
    const pid_t pid = socket ? ::fork() : -1;
    if (pid < 0) throw system_error(Status::start, "rdcpd cannot start a process");
    if (pid == 0) return Session{std::move(client), std::move(grant), settings_.site};
    children_[pid] = {std::move(grant), client.identity, client.peer, std::move(socket)};
  } catch (const Error& refusal) {
    LogLine("refused")
        .add("key", key_name)
        .add("peer", peer)
        .add("export", client.open.name)
        .add("error", refusal.message())
        .write();
    authenticator_.dismiss(std::move(client), wire::encode(wire::Failure{refusal, {}}));
  }
  return std::nullopt;
}

void Server::check_room(const Key& key) const {
  const auto check = [](std::size_t count, std::uint32_t most, const char* whose) {
    if (count < most) return;
    throw Error(Status::start, "rdcpd is busy")
        .because(fmt::format("{} max_connections, {}, is reached", whose, most))
        .hint("try again later");
  };
  check(children_.size(), settings_.max_connections, "its");
  const auto has_key = [&](const auto& entry) { return entry.second.identity == key.identity; };
  check(static_cast<std::size_t>(std::ranges::count_if(children_, has_key)), key.max_connections,
        "this key's");
}

}  // namespace rdcp::daemon
