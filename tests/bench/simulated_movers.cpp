// rdcp_simulated_movers SEED: 256 simulated movers copy 10 million files, and 10 of them die.
// Prints the share of perfect sharing, the topology's peak memory in MiB, and its microseconds for
// an entry.
#include <malloc.h>

#include <iostream>

#include "sim/movers/farm.hpp"

namespace {

// Each block starts with a header that says how many of the topology's bytes it has.
constexpr std::size_t kHeaderBytes = alignof(std::max_align_t);
std::size_t held_bytes = 0;
std::size_t peak_bytes = 0;

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  auto* header = static_cast<std::size_t*>(std::malloc(kHeaderBytes + bytes));
  if (header == nullptr) throw std::bad_alloc();
  *header = rdcp::sim::Farm::in_topology ? ::malloc_usable_size(header) : 0;
  peak_bytes = std::max(peak_bytes, held_bytes += *header);
  return header + kHeaderBytes / sizeof *header;
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (block == nullptr) return;
  std::size_t* header = static_cast<std::size_t*>(block) - kHeaderBytes / sizeof *header;
  held_bytes -= *header;
  std::free(header);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }

// Only the topology's tables get their memory by these two.
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  const auto unit = static_cast<std::size_t>(alignment);
  void* block = std::aligned_alloc(unit, rdcp::round_up(bytes, unit));
  if (block == nullptr) throw std::bad_alloc();
  peak_bytes = std::max(peak_bytes, held_bytes += bytes);
  return block;
}

void operator delete(void* block, std::size_t bytes, std::align_val_t /*alignment*/) noexcept {
  held_bytes -= bytes;
  std::free(block);
}

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("give a seed");
  rdcp::sim::Farm farm({std::stoull(arguments[1]), 256, 10'000'000, 10});
  const rdcp::sim::Farm::Result result = farm.run();
  std::cout << result.perfect_seconds / result.seconds << ' ' << peak_bytes / rdcp::kMiB << ' '
            << 1e6 * result.coordinator_seconds / static_cast<double>(result.entries) << '\n';
} catch (const std::exception& error) {
  std::cerr << "rdcp_simulated_movers: " << error.what() << '\n';
  return 1;
}
