#include "rdcp/transfer/rules.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "rdcp/crypto/keys.hpp"

namespace rdcp::transfer {
namespace {

constexpr std::uint32_t kSecond = 1'000'000'000;

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_c_string(std::string_view text, std::size_t most_bytes) {
  return text.size() <= most_bytes && text.find('\0') == std::string_view::npos;
}

}  // namespace

bool same_time(wire::Timestamp a, wire::Timestamp b) {
  // What file systems keep: SMB and NTFS, NFSv2 and utimes(), object stores, and the oldest.
  constexpr std::array<std::uint32_t, 4> kTicks{100, 1000, 1'000'000, kSecond};
  const std::uint32_t lower = std::min(a.nanoseconds, b.nanoseconds);
  const std::uint32_t higher = std::max(a.nanoseconds, b.nanoseconds);
  return a.seconds == b.seconds &&
         (lower == higher || std::any_of(kTicks.begin(), kTicks.end(), [&](auto tick) {
            return lower == round_down(higher, tick);
          }));
}

bool is_copied(wire::Kind kind, const wire::CopyOptions& options) {
  switch (kind) {
    case wire::Kind::file:
      return true;
    case wire::Kind::directory:
      return options.recursive;
    case wire::Kind::link:
      return options.links;
    case wire::Kind::char_device:
    case wire::Kind::block_device:
      return options.devices;
    case wire::Kind::fifo:
    case wire::Kind::socket:
      return options.specials;
  }
  return false;
}

std::string partial_name(std::string_view name, std::uint32_t run) {
  const crypto::Tag sum = crypto::checksum(as_bytes(name));
  std::uint64_t hash = 0;
  for (const std::uint8_t byte : std::span(sum).first(sizeof hash)) hash = hash << 8U | byte;
  return fmt::format(".rdcp-{:016x}-{:08x}.part", hash, run);
}

bool is_partial_name(std::string_view name) {
  return name.size() == 36 && name.starts_with(".rdcp-") && is_hex(name.substr(6, 16)) &&
         name[22] == '-' && is_hex(name.substr(23, 8)) && name.ends_with(".part");
}

Operand::Operand(std::string_view path) {
  const std::size_t cut = path.rfind('/') + 1;  // 0 if there is no slash
  const std::string_view last = path.substr(cut);
  const bool contents = last.empty() || last == "." || last == "..";
  directory = contents ? path : path.substr(0, cut);
  if (directory.empty()) directory = ".";
  if (!contents) name = last;
}

Request::Request(const std::vector<std::string>& sources, bool expanded_by_sender) {
  for (const std::string& source : sources) {
    const Operand operand(source);
    contents_ = contents_ || operand.name.empty();
    names_.insert(operand.name);
    if (!expanded_by_sender) continue;
    if (source.starts_with('~') && source == operand.name) {
      patterns_.emplace_back("*");  // only the sender knows what a home directory is called
    } else if (operand.name.find_first_of("*?[\\") != std::string::npos) {
      patterns_.push_back(operand.name);
    }
  }
}

bool Request::allows(const std::string& name) const {
  return contents_ || names_.contains(name) ||
         std::any_of(patterns_.begin(), patterns_.end(), [&](const std::string& pattern) {
           return ::fnmatch(pattern.c_str(), name.c_str(), pattern == "*" ? 0 : FNM_PERIOD) == 0;
         });
}

void check_attributes(const wire::Attributes& attributes) {
  if (attributes.mode > 07777 || attributes.mtime.nanoseconds >= kSecond ||
      !is_c_string(attributes.user, wire::kMaxNameBytes) ||
      !is_c_string(attributes.group, wire::kMaxNameBytes)) {
    throw protocol_error("an entry's attributes are out of range");
  }
}

void check_entry(const wire::Entry& entry, const wire::CopyOptions& options) {
  const std::string& name = entry.name;
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos ||
      !is_c_string(name, wire::kMaxNameBytes)) {
    throw protocol_error(fmt::format("\"{}\" is not a file name", name.substr(0, 300)));
  }
  if (entry.kind > wire::Kind::socket || entry.size > wire::kMaxFileBytes ||
      !is_c_string(entry.target, wire::kMaxTargetBytes)) {
    throw protocol_error(fmt::format("the entry \"{}\" is out of range", name));
  }
  if (entry.kind == wire::Kind::directory && !options.recursive) {
    throw protocol_error(fmt::format("the directory \"{}\" was not asked for", name));
  }
  check_attributes(entry.attributes);
}

}  // namespace rdcp::transfer
