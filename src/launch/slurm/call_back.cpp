// A task's side of starting by srun.
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <iostream>
#include <thread>

#include "invitation.hpp"
#include "rdcp/launch/slurm.hpp"
#include "rdcp/launch/tls.hpp"
#include "rdcp/net/socket.hpp"

namespace rdcp::launch {
namespace {

void await(PollSet& set, int stop_fd, std::optional<Time> deadline) {
  set.add(stop_fd);
  deadline ? set.wait(*deadline - Clock::now()) : set.wait();
  if (set.was_ready(stop_fd)) throw Error(Status::interrupted, "stopped by a signal");
  if (deadline && Clock::now() >= *deadline) {
    throw Error(Status::timeout, "").because("nothing answered");
  }
}

Fd connect_to(const Address& client, int stop_fd, Time deadline) {
  Fd socket = net::connecting_socket(client);
  PollSet set;
  while (!set.was_ready(socket.get())) {
    set.add(socket.get(), POLLOUT);
    await(set, stop_fd, deadline);
  }
  int failure = 0;
  socklen_t size = sizeof failure;
  (void)::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &failure, &size);
  if (failure != 0) throw Error(Status::network, "").because(failure);
  return socket;
}

// The call may overtake the task's public key, which goes through Slurm. It is then made again.
std::unique_ptr<TlsStream> call(const Address& client, const crypto::Key& key, int stop_fd) {
  const Time deadline = Clock::now() + std::chrono::seconds(20);
  PollSet set;
  for (Duration pause = std::chrono::milliseconds(20);; pause += pause / 2) {
    auto stream = std::make_unique<TlsStream>(connect_to(client, stop_fd, deadline), key);
    try {
      for (; !stream->shake_hands(); await(set, stop_fd, deadline)) stream->watch_handshake(set);
      return stream;
    } catch (const Error& error) {
      if (error.status == Status::interrupted || Clock::now() + pause >= deadline) throw;
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

CalledBack call_back(int stop_fd) {
  const char* node = std::getenv("SLURMD_NODENAME");
  const char* launcher = std::getenv("SLURM_LAUNCH_NODE_IPADDR");
  std::optional<Address> client = Address::parse(launcher != nullptr ? launcher : "");
  Invitation invitation;
  const crypto::KeyPair own;
  std::optional<crypto::Key> key;
  if (node != nullptr && client && ::isatty(STDIN_FILENO) == 0 &&
      std::cin >> invitation.public_key >> invitation.ipv4_port >> invitation.ipv6_port) {
    key = key_of_task(node, own, invitation.public_key);
  }
  if (!key || !client) throw Error(Status::usage, "--call-back is for rdcp's own use, under srun");
  std::cout << '\n' << kKeyMark << ' ' << node << ' ' << own.public_key() << '\n' << std::flush;
  const std::uint16_t port =
      client->family() == AF_INET ? invitation.ipv4_port : invitation.ipv6_port;
  std::unique_ptr<TlsStream> stream;
  try {
    stream = call(client->with_port(port), *key, stop_fd);
  } catch (const Error& error) {
    if (error.status == Status::interrupted) throw;
    throw Error(Status::network, fmt::format("{} cannot reach port {} of the client, {}", node,
                                             port, client->text()))
        .because(error.cause)
        .hint("--port-range names ports that a firewall lets through");
  }
  for (PollSet set; !set.was_ready(stream->socket()); await(set, stop_fd, {})) {
    set.add(stream->socket());
  }
  // Relative paths mean what they do after a login, which also goes on without a home.
  const char* home = std::getenv("HOME");
  std::ignore = ::chdir(home != nullptr ? home : "/");
  std::string own_address = net::local_address(stream->socket()).text();
  return {std::move(stream), std::move(own_address)};
}

}  // namespace rdcp::launch
