#pragma once

#include "rdcp/base/mapping.hpp"
#include "rdcp/wire/lanes.hpp"
#include "verbs.hpp"

namespace rdcp::net::rdma {

// One RC queue pair and all that it needs: its own protection domain, so that a remote key is no
// use on another connection, one completion queue, and buffers for small messages. It counts the
// room in its queues itself, as software devices forgive what hardware does not.
class QueuePair : NonCopyable {
 public:
  // Larger than any MTU, so that a message of this size is a probe of the path.
  static constexpr std::size_t kMessageBytes = 4096 + 512;

  struct Completion {
    enum class Kind : std::uint8_t { message, immediate, chunk_sent };
    Kind kind{};
    std::uint32_t value = 0;  // the immediate, or the token of the chunk
    ByteView message;         // a private copy, valid until the next poll()
  };

  // The id must be bound to a device. Receives are posted before this returns.
  QueuePair(EventChannel channel, CmId id);

  rdma_cm_id* id() const { return id_.get(); }
  rdma_event_channel* channel() const { return channel_.get(); }
  MemoryRegion register_memory(ByteSpan memory, unsigned access);

  bool can_send_message() const { return !free_messages_.empty(); }
  // Padded with zeros to `size`, if that is more.
  void send_message(ByteView message, std::size_t size = 0);
  // Posts a chain of at most two work requests, and signals the last as chunk_sent.
  void send_chunk(ibv_send_wr& first, std::uint32_t token);

  // Posts an RDMA WRITE of no bytes, which needs no key and no receive, unless something is still
  // being sent. The peer's program does not see it.
  void send_empty_write();

  // The receive that a completion consumed is posted again before it is returned. Throws if the
  // queue pair has failed.
  std::optional<Completion> poll();
  void watch(PollSet& set);
  // Throws if rdma_cm says that the connection is over.
  void check_connected();
  void close();

 private:
  // What a wr_id holds: a failed completion has no valid opcode.
  enum class Work : std::uint8_t { receive, message, chunk, payload };
  static std::uint64_t work_id(Work work, std::uint32_t index, std::uint32_t requests);

  ByteSpan buffer(std::uint32_t index) const;
  void post_receive(std::uint32_t index);
  void post_send(ibv_send_wr& first, std::uint32_t requests);
  bool fetch();
  [[noreturn]] void fail(ibv_wc_status status);

  // In the order that they are made, so destroyed in the order that verbs demands.
  EventChannel channel_;
  CmId id_;
  ProtectionDomain domain_;
  CompletionChannel completion_channel_;
  CompletionQueue completions_;
  Mapping buffers_;
  MemoryRegion buffer_region_;
  AttachedQueuePair queue_pair_;

  std::vector<std::uint32_t> free_messages_;
  std::uint32_t send_room_ = 0;
  std::optional<ibv_wc> fetched_;
  Bytes message_;
  bool armed_ = false;
};

}  // namespace rdcp::net::rdma
