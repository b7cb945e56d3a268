// What the user asked for, as far as the ends need to know it.
#pragma once

#include <cstdint>
#include <string_view>

#include "rdcp/base/basics.hpp"

namespace rdcp::wire {

enum class Transport : std::uint8_t { automatic, rdma, tcp, tunnel };
enum class When : std::uint8_t { automatic, always, never };
enum class Seal : std::uint8_t { aes_gcm, gmac, xxh128 };
enum class Buffers : std::uint8_t { automatic, pool, mapped };
enum class Io : std::uint8_t { automatic, uring, threads };

// The spelling in options and in JSON.
std::string_view name_of(Transport transport);
std::string_view name_of(When when);
std::string_view name_of(Seal seal);
std::string_view name_of(Buffers buffers);
std::string_view name_of(Io io);

constexpr std::uint32_t kMaxLanes = 32;
constexpr std::uint32_t kMaxMetadataThreads = 256;
constexpr std::uint32_t kMinChunkBytes = 128 * kKiB;
constexpr std::uint32_t kMaxChunkBytes = 8 * kMiB;  // the largest message that is safe on any NIC

// What is kept.
struct CopyOptions {
  bool recursive = false;
  bool links = false;
  bool perms = false;
  bool times = false;
  bool group = false;
  bool owner = false;
  bool devices = false;
  bool specials = false;
  bool numeric_ids = false;

  void fields(auto& io) {
    io(recursive, links, perms, times, group, owner, devices, specials, numeric_ids);
  }
};

// How the data travels. A count of 0 leaves the choice to the ends.
struct LaneOptions {
  Transport transport = Transport::automatic;
  When encrypt = When::automatic;
  Seal clear_seal = Seal::gmac;
  Buffers buffers = Buffers::automatic;
  std::uint32_t lanes = 0;
  std::uint32_t chunk_bytes = 0;

  void fields(auto& io) { io(transport, encrypt, clear_seal, buffers, lanes, chunk_bytes); }
};

// How the disks are driven.
struct DiskOptions {
  Io back_end = Io::automatic;
  When direct = When::automatic;
  std::uint32_t metadata_threads = 32;

  void fields(auto& io) { io(back_end, direct, metadata_threads); }
};

}  // namespace rdcp::wire
