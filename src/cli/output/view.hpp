#pragma once

#include <numeric>

#include "printer.hpp"
#include "rdcp/cli/command.hpp"
#include "rdcp/wire/daemon.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::cli {

// All that is known of a transfer so far.
struct State {
  double seconds = 0;
  bool local = false;
  bool by_daemon = false;
  wire::Heartbeat sender;
  wire::Heartbeat receiver;
  std::optional<wire::LanesUp> lanes;  // as the sender has them; none if nothing had to be sent
  wire::Io back_end = wire::Io::automatic;
  std::string fallback_reason;

  static std::uint64_t bytes_of(const wire::Heartbeat& end) {
    return std::accumulate(end.lane_bytes.begin(), end.lane_bytes.end(), std::uint64_t{0});
  }
  // Of the bytes that are needed. In a local copy only the sending end has lanes.
  std::uint64_t bytes_done() const {
    const wire::Heartbeat& end = local ? sender : receiver;
    return std::min(bytes_of(end) + end.bytes_in_holes + receiver.files.bytes_resumed,
                    receiver.files.bytes_needed);
  }
  wire::Transport transport() const {
    return lanes ? lanes->plan.transport : wire::Transport::tunnel;
  }
  std::string_view transport_name() const { return local ? "local" : name_of(transport()); }
  wire::Seal seal() const { return lanes ? lanes->plan.seal : wire::Seal::xxh128; }
  // What encrypts the tunnel.
  const char* tunnel_name() const { return by_daemon ? "TLS" : "ssh"; }
  bool encrypted() const {
    return !local && (seal() == wire::Seal::aes_gcm || transport() == wire::Transport::tunnel);
  }
};

// Every entry was dealt with, if not successfully.
inline bool ran_to_the_end(Status status) {
  return status == Status::ok || status == Status::partial || status == Status::vanished ||
         status == Status::delete_limit;
}

// Shows a transfer to a person or to a script. Text from a peer or a file name comes to it raw.
class View : Pinned {
 public:
  virtual ~View() = default;

  virtual void change(const wire::Change& change) = 0;
  // `host` is empty for this one. A problem with Status::ok is a warning.
  virtual void problem(const std::string& host, const Error& problem) = 0;
  virtual void offer(const wire::Exports::Export& offered) = 0;
  virtual void shell_message(const std::string& line) = 0;
  // Called several times a second.
  virtual void progress(const State& state) = 0;
  virtual void summary(const State& state, Status status) = 0;
};

std::unique_ptr<View> make_text_view(Display display, Printer& printer);
std::unique_ptr<View> make_json_view(Display display, Printer& printer);

}  // namespace rdcp::cli
