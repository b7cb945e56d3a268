#pragma once

#include "rdcp/base/fd.hpp"

namespace rdcp::daemon {

// A second fence, behind fs::confine_to(): the kernel refuses to open or change anything outside
// the export, but for reading the system's own files. Where there is no Landlock it does nothing.
void restrict_to(const Fd& directory, bool writes);
bool has_landlock();

}  // namespace rdcp::daemon
