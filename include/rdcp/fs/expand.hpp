// Expands a remote path as a shell would. Paths travel in the protocol, so no shell sees them.
// A path that exists as it is written is always taken literally.
#pragma once

#include <string>
#include <vector>

namespace rdcp::fs {

// Expands ~ and ~user, except in an export.
std::string expand_home(const std::string& path);

// Does what expand_home() does, and expands wildcards. A pattern with no match is returned as is.
std::vector<std::string> expand_pattern(const std::string& path);

}  // namespace rdcp::fs
