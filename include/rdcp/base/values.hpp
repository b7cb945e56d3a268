// Numbers, sizes and durations, as options and configuration files give them. The parsers throw a
// bad_value() for invalid text.
#pragma once

#include <cstdint>
#include <string>

#include "rdcp/base/error.hpp"

namespace rdcp {

// Makes a usage error with only a cause. The code that catches it adds where the value came from.
Error bad_value(std::string cause);

std::int64_t parse_number(const std::string& text, std::int64_t least, std::int64_t most);

// Accepts rsync's suffixes. Those like K and KiB are powers of 1024, and those like KB are powers
// of 1000. "+1" or "-1" may follow.
std::uint64_t parse_size(const std::string& text);

// Returns bytes a second, from a size or a bare number of KiB. 0 stands for no limit.
std::uint64_t parse_rate(const std::string& text);

// Returns seconds, from text such as "30", "30s", "5m", "2h", "1d" or "1w".
std::uint64_t parse_duration(const std::string& text);

}  // namespace rdcp
