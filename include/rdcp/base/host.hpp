// What this process may use of its machine.
#pragma once

#include <cstdint>
#include <string>

namespace rdcp {

// Raises the soft limits on descriptors and locked memory to the hard ones.
void raise_limits();

unsigned usable_cores();
std::uint64_t unused_descriptors();
// How much memory may be pinned. Past a gibibyte it makes no difference, so that is the most.
std::uint64_t lockable_bytes();

// Equal in two processes exactly when they run under one kernel. Empty if it is not known.
std::string kernel_identity();
// The same for a network namespace: such processes reach each other on loopback.
std::string network_identity();

}  // namespace rdcp
