#include "operand_feed.hpp"

namespace rdcp::cli {
namespace {

// Little, so that even on a slow link an end soon has all that is queued.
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

bool OperandFeed::feed(const Command& command, wire::Channel& channel) {
  return feed_list(command.operands.paths, paths_, &wire::Operands::paths, channel) &&
         (!command.listed ||
          feed_list(command.listed->paths, listed_, &wire::Operands::paths, channel)) &&
         feed_list(command.operands.rules, rules_, &wire::Operands::rules, channel);
}

}  // namespace rdcp::cli
