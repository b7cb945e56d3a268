#pragma once

#include <sys/types.h>

#include <string>

namespace rdcp::config {

struct SmallFile {
  std::string text;  // without a byte-order mark
  mode_t mode = 0;
};

// Throws an Error with only a cause, unless it is a regular file of at most that length.
SmallFile read_small_file(const std::string& path, std::size_t most_bytes);

}  // namespace rdcp::config
