#include "rdcp/base/host_list.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "rdcp/base/values.hpp"

namespace rdcp {
namespace {

using HostNames = std::vector<std::string>;

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kLongestName = 253;
constexpr std::size_t kMostDigits = 18;

Error too_many(std::size_t most) { return bad_value(fmt::format("it has over {} hosts", most)); }

// Splits the list at the commas that are outside brackets.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  bool inside = false;
  std::size_t start = 0;
  for (std::size_t at = 0; at < list.size(); ++at) {
    if (list[at] == (inside ? '[' : ']')) throw bad_value("its brackets do not pair up");
    if (list[at] == '[' || list[at] == ']') inside = !inside;
    if (list[at] != ',' || inside) continue;
    items.push_back(list.substr(start, at - start));
    start = at + 1;
  }
  if (inside) throw bad_value("a bracket is not closed");
  items.push_back(list.substr(start));
  return items;
}

bool is_number(std::string_view text) {
  return !text.empty() && text.size() <= kMostDigits &&
         text.find_first_not_of(kDigits) == std::string_view::npos;
}

// Expands the text between brackets. A range's first number sets the width of all its numbers.
HostNames numbers_in(std::string_view ranges, std::size_t most) {
  HostNames numbers;
  for (const std::string_view range : items_of(ranges)) {
    const std::size_t dash = range.find('-');
    const std::string first(range.substr(0, dash));
    const std::string last(dash == std::string_view::npos ? range : range.substr(dash + 1));
    if (!is_number(first) || !is_number(last)) {
      throw bad_value(fmt::format("\"{}\" is not a number, or a range such as 01-16", range));
    }
    const std::uint64_t low = std::stoull(first);
    const std::uint64_t high = std::stoull(last);
    if (low > high) throw bad_value(fmt::format("the range {} runs backwards", range));
    if (high - low >= most - numbers.size()) throw too_many(most);
    for (std::uint64_t number = low; number <= high; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, first.size()));
    }
  }
  return numbers;
}

bool is_ipv6(std::string_view item) {
  in6_addr address{};
  return item.starts_with('[') && item.ends_with(']') &&
         ::inet_pton(AF_INET6, std::string(item.substr(1, item.size() - 2)).c_str(), &address) == 1;
}

HostNames expand_item(std::string_view item, std::size_t most) {
  if (item.empty()) throw bad_value("one of its hosts is empty");
  if (is_ipv6(item)) return {std::string(item.substr(1, item.size() - 2))};
  if (item.starts_with('-') || item.starts_with('.')) {
    throw bad_value("a host may not start with a dash or a dot");
  }
  HostNames names{""};
  while (!item.empty()) {
    const bool ranges = item.starts_with('[');
    const std::string_view part = item.substr(0, ranges ? item.find(']') + 1 : item.find('['));
    item.remove_prefix(part.size());
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '-' || letter == '.' || letter == '_';
    };
    if (!ranges && !std::ranges::all_of(part, is_plain)) {
      throw bad_value("a host in a list may have only letters, digits, and any of -._");
    }
    const HostNames endings =
        ranges ? numbers_in(part.substr(1, part.size() - 2), most) : HostNames{std::string(part)};
    if (names.size() * endings.size() > most) throw too_many(most);
    for (const std::string& name : std::exchange(names, {})) {
      for (const std::string& ending : endings) {
        if (names.emplace_back(name + ending).size() <= kLongestName) continue;
        throw bad_value(fmt::format("a host's name is over {} characters long", kLongestName));
      }
    }
  }
  return names;
}

// Splits a name before its final digits. The number is empty if there are none.
std::pair<std::string, std::string> stem_and_number(const std::string& host) {
  const std::size_t cut = host.find_last_not_of(kDigits) + 1;
  if (host.find(':') != std::string::npos) return {'[' + host + ']', ""};
  if (cut == 0 || !is_number(host.substr(cut))) return {host, ""};
  return {host.substr(0, cut), host.substr(cut)};
}

std::string ranges_of(const HostNames& numbers) {
  HostNames ranges;
  for (auto first = numbers.begin(); first != numbers.end();) {
    auto last = first;
    while (last + 1 != numbers.end() &&
           last[1] == fmt::format("{:0{}}", std::stoull(*last) + 1, first->size())) {
      ++last;
    }
    ranges.push_back(first == last ? *first : *first + '-' + *last);
    first = last + 1;
  }
  return fmt::format("[{}]", fmt::join(ranges, ","));
}

}  // namespace

std::vector<std::string> expand_hosts(std::string_view list, std::size_t most) {
  HostNames hosts;
  std::set<std::string> seen;
  std::size_t count = 0;
  for (const std::string_view item : items_of(list)) {
    for (std::string& name : expand_item(item, most)) {
      if (++count > most) throw too_many(most);
      if (seen.insert(name).second) hosts.push_back(std::move(name));
    }
  }
  return hosts;
}

std::string fold_hosts(const std::vector<std::string>& hosts) {
  std::vector<std::pair<std::string, HostNames>> runs;
  for (const std::string& host : hosts) {
    const auto [stem, number] = stem_and_number(host);
    const bool joins = !runs.empty() && runs.back().first == stem && !number.empty() &&
                       !runs.back().second.back().empty();
    (joins ? runs.back() : runs.emplace_back(stem, HostNames{})).second.push_back(number);
  }
  HostNames items;
  for (const auto& [stem, numbers] : runs) {
    items.push_back(stem + (numbers.size() == 1 ? numbers.front() : ranges_of(numbers)));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

}  // namespace rdcp
