#include "endpoint.hpp"

#include <fmt/format.h>

namespace rdcp::session {
namespace {

// This is small, so that even on a slow link an end soon has all that is queued.
constexpr std::size_t kBatchBytes = 128 * kKiB;

bool feed_list(const auto& list, std::size_t& next, std::vector<std::string> wire::Operands::*field,
               wire::Channel& channel) {
  while (next < list.size() && channel.backlog_bytes() < kBatchBytes) {
    wire::Operands batch;
    std::vector<std::string>& items = batch.*field;
    for (std::size_t bytes = 0;
         next < list.size() && items.size() < wire::kMaxListItems && bytes < kBatchBytes; ++next) {
      bytes += items.emplace_back(list[next]).size();
    }
    channel.send(wire::encode(batch));
    channel.flush();
  }
  return next == list.size();
}

}  // namespace

std::optional<wire::Frame> Endpoint::receive() {
  while (std::optional<wire::Frame> frame = channel().receive()) {
    silence.restart();
    if (hello || frame->type == wire::Type::failure) return frame;
    const auto first = wire::decode<wire::Hello>(*frame);
    wire::check_compatible(first);
    hello = first;
  }
  if (channel().ended() && !hello) throw process->explain_no_start();
  if (channel().ended() && !done) {
    throw Error(Status::protocol, "the connection closed before the copy was complete")
        .hint(kRunAgain);
  }
  return std::nullopt;
}

bool Endpoint::feed(const JobSpec& spec) {
  const auto before = fed;
  const bool has_all =
      feed_list(spec.operands.paths, fed[0], &wire::Operands::paths, channel()) &&
      (!spec.listed || feed_list(spec.listed->paths, fed[1], &wire::Operands::paths, channel())) &&
      feed_list(spec.operands.rules, fed[2], &wire::Operands::rules, channel());
  // An end says nothing before it has its job, and has only to keep reading.
  if (has_all || fed != before) silence.restart();
  return has_all;
}

Error Endpoint::explain_silence(const JobSpec& spec) const {
  if (!hello) return process->explain_no_start();
  return Error(Status::timeout,
               fmt::format("no word from the other end for {} s", spec.timeout_seconds))
      .hint(kRunAgain);
}

}  // namespace rdcp::session
