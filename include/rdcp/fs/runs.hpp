// Decides whether the run that made a hidden file can still write to it.
//
// A run's number holds a hash of its host, and its process ID. So a later run on the same host can
// tell for certain that the run is over. Any host can tell once the run has given a file up, which
// sets the ID in the name to 0. Otherwise rdcp knows only that the writer has been silent: a lock
// may be local to its host, and a writer may be stalled for any length of time.
#pragma once

#include <chrono>
#include <cstdint>

#include "rdcp/base/fd.hpp"
#include "rdcp/fs/status.hpp"

namespace rdcp::fs {

// `delays` says that the run's files wait for --delay-updates.
std::uint64_t own_run(bool delays);
// Returns a number that no other receiver of this process has, so that one mover's hidden names
// can be told from another's. All but the first look like another host's.
std::uint64_t distinct_run(bool delays);
// What a run's number becomes when it gives a file up.
std::uint64_t given_up(std::uint64_t run);
// A run number with no host, for a file taken from a silent writer that may still be alive.
std::uint64_t of_no_host(std::uint64_t run);

// Returns a new name for a marker: an empty hidden file that this run creates for a short time.
std::string new_marker(std::uint64_t run);
// Creates a marker. On failure the returned Fd is empty and errno is set.
Fd create_marker(int directory, const std::string& name, mode_t mode = S_IRUSR | S_IWUSR);

// A live run touches its large files this often, if it does not write to them.
constexpr std::chrono::seconds kRenewalPeriod{2};
// A run that needs a partial file takes it from a writer that has been silent for this long.
constexpr std::chrono::seconds kSilenceToTake{10};
// Any other run removes the file only after this long, which is more than a healthy copy stalls.
constexpr std::chrono::seconds kSilenceToRemove{3600};

enum class Writer : std::uint8_t { gone, silent, active };

// The writer counts as active if the file is another user's, or has just been removed. Throws an
// Error without a path.
Writer writer_of(int directory, const char* hidden_name, std::uint64_t own,
                 std::chrono::seconds silence);

}  // namespace rdcp::fs
