// -z: each chunk is a zstd frame of its own, so any lane can carry it, and carry it again.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "rdcp/base/mapping.hpp"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace rdcp::engine {

// Decides which of a lane's chunks are worth compressing. It reads no clock.
//
// A lane that waits for its link longer than a chunk takes to compress is slower than the
// compressor, and compresses the next few. It keeps on for as long as it still has to wait. Data
// that does not shrink is tried ever more seldom.
class CompressionPolicy {
 public:
  // Call it once for each chunk, with how long the lane has waited since the last.
  bool should_try(Duration waited);
  void tried(Duration took, bool shrank);
  // The next chunks will probably be tried.
  bool keen() const { return granted_ > 0 && to_skip_ == 0; }

 private:
  static constexpr std::uint32_t kGrant = 8;
  static constexpr std::uint32_t kMostSkipped = 32;

  Duration cost_{};
  std::uint32_t granted_ = kGrant;
  std::uint32_t to_skip_ = 0;
  std::uint32_t skipped_last_ = 0;
};

class Compressor {
 public:
  explicit Compressor(std::uint32_t chunk_bytes);

  const CompressionPolicy& policy() const { return policy_; }
  // For a chunk that cannot be compressed, so that the policy still follows the link.
  void pass(Duration waited) { (void)should_try(waited); }
  // Empty if the data should go as it is. Otherwise valid until the next call. `waited` is all that
  // the lane has ever waited for its link, or for a limit on its rate.
  std::optional<ByteView> compress(ByteView data, Duration waited);

 private:
  bool should_try(Duration waited) {
    return policy_.should_try(waited - std::exchange(waited_, waited));
  }

  std::shared_ptr<ZSTD_CCtx_s> context_;
  Mapping frame_;
  CompressionPolicy policy_;
  Duration waited_{};
};

class Decompressor {
 public:
  explicit Decompressor(std::uint32_t chunk_bytes);

  // A copy of the frame that is out of the peer's reach, to be checked before it is expanded.
  ByteSpan hold(ByteView frame);
  // Throws unless the frame that is held fills `data` exactly.
  void expand(ByteSpan data);

 private:
  std::shared_ptr<ZSTD_DCtx_s> context_;
  Mapping frame_;
  ByteSpan held_;
};

}  // namespace rdcp::engine
