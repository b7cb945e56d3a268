#pragma once

#include <string>

#include "rdcp/base/fd.hpp"

namespace rdcp::fs {

// Works like openat, but fails with EXDEV if the path, or a link in it, is absolute or leads above
// `root`. It does the job of openat2's RESOLVE_BENEATH, which EL8's kernel may lack.
Fd open_beneath(int root, const std::string& path, int flags);

}  // namespace rdcp::fs
