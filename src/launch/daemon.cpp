#include "rdcp/launch/daemon.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "connected.hpp"
#include "pending.hpp"
#include "rdcp/base/watchdog.hpp"
#include "rdcp/launch/munge.hpp"
#include "rdcp/launch/tls.hpp"
#include "rdcp/net/socket.hpp"

namespace rdcp::launch {
namespace {

using namespace std::chrono_literals;

Error no_answer_to(const DaemonCall& call) {
  return Error(Status::timeout,
               fmt::format("nothing answered on port {} before the timeout", call.daemon.port))
      .hint("check that rdcpd is running there, and any firewall");
}

// The steps up to an authenticated stream, under one deadline.
class Caller {
 public:
  explicit Caller(const DaemonCall& call) : call_(call), watchdog_(call.timeout, Clock::now()) {}

  std::unique_ptr<TlsStream> connect() {
    if (auto stream = call_.key ? try_key(*call_.key, "") : nullptr) return stream;
    Error refusal =
        call_.key
            ? Error(Status::start, "rdcpd does not accept the key")
                  .hint(
                      fmt::format("that is the daemon on port {}; the key may have been revoked; "
                                  "--key-file, --source-key-file or --dest-key-file names another",
                                  call_.daemon.port))
            : Error(Status::start, "there is no key in")
                  .hint("put a copy of a key that rdcpd knows there, or name one with --key-file");
    refusal.path = call_.key_file;
    if (!call_.may_use_munge) throw std::move(refusal);
    Credential credential;
    try {
      // rdcpd would refuse it, and a credential of root's is too valuable to send in vain.
      if (::geteuid() == 0) throw Error(Status::start, "").because("rdcpd never serves root");
      credential = make_credential(call_.munge_socket);
    } catch (const Error& error) {
      // Someone who has a key need not hear of MUNGE, which many hosts lack.
      if (!call_.key) refusal.cause = "and MUNGE cannot be used in its place: " + error.cause;
      throw std::move(refusal);
    }
    if (auto stream = try_key(credential.key, credential.text)) return stream;
    throw Error(Status::start,
                call_.key
                    ? "rdcpd accepts neither this user's MUNGE credential nor the key"
                    : "rdcpd does not accept this user's MUNGE credential, and there is no key in")
        .on(call_.key_file)
        .hint(
            "its log says why; it must run as root, in this cluster, with read_users or "
            "write_users");
  }

  void sleep(PollSet& set) {
    set.add(call_.stop_fd);
    set.wait(wire::kHeartbeatPeriod);
    if (set.was_ready(call_.stop_fd)) throw Error(Status::interrupted, "interrupted");
    if (!watchdog_.expired(Clock::now())) return;
    throw no_answer_to(call_);
  }

 private:
  // Returns null if the daemon does not have the key.
  std::unique_ptr<TlsStream> try_key(const crypto::Key& key, const std::string& identity) {
    auto stream = std::make_unique<TlsStream>(dial(resolve()), key, identity);
    for (PollSet set;; sleep(set)) {
      try {
        if (stream->shake_hands()) return stream;
      } catch (const Error& error) {
        if (error.status == Status::start) return nullptr;
        throw Error(error.status, fmt::format("cannot talk to rdcpd on port {}", call_.daemon.port))
            .because(error.cause)
            .hint("check that it is rdcpd that listens there, and its log");
      }
      stream->watch_handshake(set);
    }
  }

  // getaddrinfo cannot be interrupted, so a name is looked up by a thread that can be left behind.
  std::vector<Address> resolve() {
    std::packaged_task<std::vector<Address>()> look_up(
        [daemon = call_.daemon, version = call_.ip_version] { return daemon.resolve(version); });
    std::future<std::vector<Address>> addresses = look_up.get_future();
    std::thread thread(std::move(look_up));
    try {
      for (PollSet set; addresses.wait_for(50ms) != std::future_status::ready; sleep(set)) {
        set.stay_awake();
      }
    } catch (const Error&) {
      thread.detach();
      throw;
    }
    thread.join();
    return addresses.get();
  }

  // While one address is silent, the next is tried beside it.
  Fd dial(const std::vector<Address>& addresses) {
    std::vector<Fd> attempts;
    int failure = 0;
    PollSet set;
    for (auto next = addresses.begin(); next != addresses.end() || !attempts.empty();) {
      try {
        if (next != addresses.end()) attempts.push_back(net::connecting_socket(*next++));
      } catch (const Error& error) {
        if (failure == 0) failure = error.number;
        continue;
      }
      for (const Fd& attempt : attempts) set.add(attempt.get(), POLLOUT);
      sleep(set);
      for (Fd& attempt : attempts) {
        if (!set.was_ready(attempt.get())) continue;
        if (net::peer_address(attempt.get())) return std::move(attempt);
        socklen_t size = sizeof failure;
        (void)::getsockopt(attempt.get(), SOL_SOCKET, SO_ERROR, &failure, &size);
        attempt = Fd();
      }
      std::erase_if(attempts, [](const Fd& attempt) { return !attempt; });
    }
    throw Error(Status::network, fmt::format("cannot connect to port {}", call_.daemon.port))
        .because(failure)
        .hint("check that rdcpd is running there, and any firewall");
  }

  const DaemonCall& call_;
  Watchdog watchdog_;
};

Error explain_silence(const wire::Channel& channel) {
  return channel.ended()
             ? Error(Status::start, "rdcpd hung up without an answer").hint("see its log")
             : Error(Status::timeout, "rdcpd did not answer before the timeout")
                   .hint("the export's file system may be stuck");
}

// The end is pending while a thread of its own connects to the daemon.
class DaemonEnd final : public Pending {
 public:
  DaemonEnd(DaemonCall call, wire::Open open) : call_(std::move(call)), open_(std::move(open)) {
    call_.stop_fd = cancel_.fd();
    connecting_ = std::async(std::launch::async, &DaemonEnd::connect, this);
  }
  ~DaemonEnd() override { cancel_.ring(); }

 private:
  std::unique_ptr<Launched> connect() {
    const Handle<Doorbell, ring> announce(&over_);
    auto daemon = std::make_unique<Connected>(Caller(call_).connect(), explain_silence);
    daemon->channel().send(wire::encode(open_));
    daemon->channel().flush();
    return daemon;
  }
  static void ring(Doorbell* bell) { bell->ring(); }

  std::unique_ptr<Launched> find_end() override {
    return is_readable(over_.fd()) ? connecting_.get() : nullptr;
  }
  void watch_start(PollSet& set) override { set.add(over_.fd()); }
  Error explain_timeout() const override { return no_answer_to(call_); }

  DaemonCall call_;
  wire::Open open_;
  Doorbell cancel_;
  Doorbell over_;  // rings when connect() returns or throws
  std::future<std::unique_ptr<Launched>>
      connecting_;  // it joins the thread, so it is destroyed first
};

}  // namespace

std::unique_ptr<Launched> launch_by_daemon(const DaemonCall& call, const wire::Open& open) {
  return std::make_unique<DaemonEnd>(call, open);
}

wire::Exports list_exports(const DaemonCall& call) {
  Caller caller(call);
  wire::StreamChannel channel(caller.connect());
  channel.send(wire::encode(wire::Open{}));
  for (PollSet set;; caller.sleep(set)) {
    channel.flush();
    if (const std::optional<wire::Frame> frame = channel.receive()) {
      if (frame->type != wire::Type::failure) return wire::decode<wire::Exports>(*frame);
      Error refusal = wire::decode<wire::Failure>(*frame).error;
      refusal.status = Status::start;
      throw std::move(refusal);
    }
    if (channel.ended()) throw explain_silence(channel);
    channel.watch(set);
  }
}

}  // namespace rdcp::launch
