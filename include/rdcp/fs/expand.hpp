// What a shell would have done to a remote path. Paths travel in the protocol, so none has.
// A path that exists as it is written is always taken literally.
#pragma once

#include <string>
#include <vector>

namespace rdcp::fs {

// ~ and ~user, except in an export.
std::string expand_home(const std::string& path);

// Those, and wildcards. A pattern that matches nothing stands for itself.
std::vector<std::string> expand_pattern(const std::string& path);

}  // namespace rdcp::fs
