// What this process may use of its machine.
#pragma once

#include <cstdint>
#include <string>
#include "rdcp/base/fd.hpp"

namespace rdcp {

// What a program does first. It makes up for closed standard streams and inherited signal settings,
// raises the soft limits on descriptors and locked memory to the hard ones, and tunes malloc.
void prepare_process();

// Blocks the signals, and returns a descriptor that is readable while one is pending. Call it
// before there are threads, which inherit the mask.
Fd catch_signals(const std::vector<int>& signals);
// The next from that descriptor, or 0.
int take_signal(int fd);

std::uint64_t unused_descriptors();
// It holds the most lanes, with their windows onto files.
constexpr std::uint64_t kPlentyLockable = 4096 * kMiB;
// How much memory may be pinned, up to that.
std::uint64_t lockable_bytes();

// Equal in two processes exactly when they run under one kernel. Empty if it is not known.
std::string kernel_identity();
// The same for a network namespace: such processes reach each other on loopback.
std::string network_identity();

}  // namespace rdcp
