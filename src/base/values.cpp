#include "rdcp/base/values.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include <array>
#include <optional>

namespace rdcp {
namespace {

// Splits the text into a non-negative number and the unit that follows, in lower case.
std::optional<std::pair<double, std::string>> split_quantity(std::string_view text) {
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  if (error != std::errc() || !(value >= 0)) return std::nullopt;
  std::string unit(end, text.end());
  for (char& letter : unit)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::pair(value, unit);
}

}  // namespace

Error bad_value(std::string cause) { return Error(Status::usage, "").because(std::move(cause)); }

std::int64_t parse_number(const std::string& text, std::int64_t least, std::int64_t most) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    throw bad_value(fmt::format("it must be a whole number from {} to {}", least, most));
  }
  return value;
}

std::uint64_t parse_size(const std::string& text) {
  const int adjustment = text.ends_with("+1") ? 1 : text.ends_with("-1") ? -1 : 0;
  if (const auto quantity = split_quantity(
          std::string_view(text).substr(0, text.size() - (adjustment != 0 ? 2 : 0)))) {
    const std::string& unit = quantity->second;
    const std::size_t power = unit.empty() ? 0 : std::string_view("bkmgtp").find(unit.front());
    const std::string rest = unit.empty() ? "" : unit.substr(1);
    const bool known = power != std::string_view::npos &&
                       (rest.empty() || (power > 0 && (rest == "b" || rest == "ib")));
    const double bytes =
        quantity->first * std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(power));
    if (known && bytes + adjustment >= 0 && bytes < 0x1p63) {
      return static_cast<std::uint64_t>(static_cast<std::int64_t>(bytes) + adjustment);
    }
  }
  throw bad_value("it must be a size, such as 512K or 1.5M");
}

std::uint64_t parse_rate(const std::string& text) {
  const bool bare = !text.empty() && text.find_first_not_of("0123456789.") == std::string::npos;
  const std::uint64_t rate = parse_size(bare ? text + 'K' : text);
  if (rate > 0 && rate < 512) throw bad_value("it must be 0, or at least 512 bytes a second");
  return rate;
}

std::uint64_t parse_duration(const std::string& text) {
  constexpr std::array<std::pair<std::string_view, double>, 6> kUnits{
      {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86'400}, {"w", 604'800}}};
  const auto quantity = split_quantity(text);
  for (const auto& [unit, seconds] : kUnits) {
    if (quantity && quantity->second == unit && quantity->first * seconds < 1e12) {
      return static_cast<std::uint64_t>(std::ceil(quantity->first * seconds));
    }
  }
  throw bad_value("it must be a duration, such as 30s, 5m, 2h or 1d");
}

}  // namespace rdcp
