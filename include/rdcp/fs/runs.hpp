// Whether the run that made a hidden file can still write to it.
//
// A run's number has a hash of its host, and its process ID. So a later run on that host can tell
// for certain that it is over, and so can any host once the run has given a file up, which sets the
// ID to 0. Of any other file, rdcp can only know that it has been silent: a lock may be local to
// its host, and a writer may be stalled for any length of time.
#pragma once

#include <chrono>
#include <cstdint>

#include "rdcp/fs/status.hpp"

namespace rdcp::fs {

// `delays` says that the run's files wait for --delay-updates.
std::uint64_t own_run(bool delays);
// What a run's number becomes when it gives a file up.
std::uint64_t given_up(std::uint64_t run);
// A number for a file that this run has taken from a silent writer, who is never known to be gone.
std::uint64_t of_no_host(std::uint64_t run);

// The name for a marker of this run. Each call gives another.
std::string new_marker(std::uint64_t run);
// Makes the empty file of such a name. If that fails, the descriptor is closed and errno is set.
Fd create_marker(int directory, const std::string& name, mode_t mode = S_IRUSR | S_IWUSR);

// A live run touches its large files this often, if it does not write to them.
constexpr std::chrono::seconds kRenewalPeriod{2};
// A run that needs a file takes it from a writer that has been silent for so long.
constexpr std::chrono::seconds kSilenceToTake{10};
// Any other run leaves it for longer than a healthy copy stalls.
constexpr std::chrono::seconds kSilenceToRemove{3600};

enum class Writer : std::uint8_t { gone, silent, active };

// Another user's file, and one that has just been removed, count as active. Throws an Error without
// a path.
Writer writer_of(int directory, const char* hidden_name, std::uint64_t own,
                 std::chrono::seconds silence);

}  // namespace rdcp::fs
