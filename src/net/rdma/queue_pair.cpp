#include "queue_pair.hpp"

#include <endian.h>

#include <algorithm>

namespace rdcp::net::rdma {
namespace {

// Towards the receiver, each chunk spends a credit. Towards the sender, each message returns at
// least one, which cannot be spent again before that message's receive is posted again. So one
// receive per slot is enough both ways, and the handshake's last message may overlap with them.
constexpr std::uint32_t kReceives = wire::kMaxSlots + 1;
constexpr std::uint32_t kMessageSends = 4;
constexpr std::uint32_t kEmptyWrites = 1;
constexpr std::uint32_t kSends = 2 * wire::kMaxSlots + kMessageSends + kEmptyWrites;

Error lane_failure(const auto& cause) {
  return Error(Status::network, "an RDMA lane failed").because(cause);
}

// For a verbs call that returns an errno, which siw negates.
void check(int result) {
  if (result != 0) throw lane_failure(std::abs(result));
}

}  // namespace

QueuePair::QueuePair(EventChannel channel, CmId id)
    : channel_(std::move(channel)),
      id_(std::move(id)),
      domain_(own<ProtectionDomain>(ibv_alloc_pd(id_->verbs), "cannot create a protection domain")),
      completion_channel_(own<CompletionChannel>(ibv_create_comp_channel(id_->verbs),
                                                 "cannot create a completion channel")),
      completions_(own<CompletionQueue>(
          ibv_create_cq(id_->verbs, kReceives + kSends, nullptr, completion_channel_.get(), 0),
          "cannot create a completion queue")),
      buffers_(Mapping::anonymous((kReceives + kMessageSends) * kMessageBytes)),
      buffer_region_(register_memory(buffers_.bytes(), IBV_ACCESS_LOCAL_WRITE)),
      send_room_(kSends) {
  make_nonblocking(completion_channel_->fd);
  ibv_qp_init_attr attributes{};
  attributes.send_cq = completions_.get();
  attributes.recv_cq = completions_.get();
  attributes.cap = {.max_send_wr = kSends,
                    .max_recv_wr = kReceives,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = 0};
  attributes.qp_type = IBV_QPT_RC;
  if (rdma_create_qp(id_.get(), domain_.get(), &attributes) != 0) {
    throw system_error(Status::network, "cannot create a queue pair");
  }
  queue_pair_.reset(id_.get());

  message_.reserve(kMessageBytes);
  for (std::uint32_t index = 0; index < kReceives; ++index) post_receive(index);
  for (std::uint32_t index = 0; index < kMessageSends; ++index) {
    free_messages_.push_back(kReceives + index);
  }
}

MemoryRegion QueuePair::register_memory(ByteSpan memory, unsigned access) {
  return rdma::register_memory(domain_.get(), memory, access);
}

std::uint64_t QueuePair::work_id(Work work, std::uint32_t index, std::uint32_t requests) {
  return std::uint64_t{requests} << 40U | static_cast<std::uint64_t>(work) << 32U | index;
}

ByteSpan QueuePair::buffer(std::uint32_t index) const {
  return buffers_.bytes().subspan(index * kMessageBytes, kMessageBytes);
}

void QueuePair::post_receive(std::uint32_t index) {
  ibv_sge element = element_of(buffer(index), buffer_region_->lkey);
  ibv_recv_wr request{work_id(Work::receive, index, 0), nullptr, &element, 1};
  ibv_recv_wr* refused = nullptr;
  check(ibv_post_recv(id_->qp, &request, &refused));
}

void QueuePair::post_send(ibv_send_wr& first, std::uint32_t requests) {
  RDCP_ASSERT(send_room_ >= requests);
  send_room_ -= requests;
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(id_->qp, &first, &refused));
}

void QueuePair::send_message(ByteView message, std::size_t size) {
  size = std::max(size, message.size());
  RDCP_ASSERT(can_send_message() && size > 0 && size <= kMessageBytes);
  const std::uint32_t index = free_messages_.back();
  free_messages_.pop_back();
  const ByteSpan out = buffer(index).first(size);
  std::fill(std::copy(message.begin(), message.end(), out.begin()), out.end(), 0);

  ibv_sge element = element_of(out, buffer_region_->lkey);
  ibv_send_wr request = request_for(element, IBV_WR_SEND);
  request.wr_id = work_id(Work::message, index, 1);
  request.send_flags = IBV_SEND_SIGNALED;
  post_send(request, 1);
}

void QueuePair::send_chunk(ibv_send_wr& first, std::uint32_t token) {
  const std::uint32_t requests = first.next == nullptr ? 1 : 2;
  ibv_send_wr& last = first.next == nullptr ? first : *first.next;
  first.wr_id = work_id(Work::payload, token, 0);
  last.wr_id = work_id(Work::chunk, token, requests);
  last.send_flags |= IBV_SEND_SIGNALED;
  post_send(first, requests);
}

void QueuePair::send_empty_write() {
  if (send_room_ < kSends) return;
  ibv_sge nothing = element_of(buffer(0).first(0), buffer_region_->lkey);
  ibv_send_wr request = request_for(nothing, IBV_WR_RDMA_WRITE);
  request.wr_id = work_id(Work::payload, 0, 1);
  request.send_flags = IBV_SEND_SIGNALED;
  request.wr.rdma.rkey = 1;  // it is not checked, but 0 has a meaning of its own on some cards
  post_send(request, 1);
}

bool QueuePair::fetch() {
  if (fetched_) return true;
  ibv_wc completion{};
  const int count = ibv_poll_cq(completions_.get(), 1, &completion);
  if (count < 0) throw lane_failure("polling failed");
  if (count > 0) fetched_ = completion;
  return count > 0;
}

std::optional<QueuePair::Completion> QueuePair::poll() {
  while (fetch()) {
    const ibv_wc done = std::exchange(fetched_, std::nullopt).value();
    if (done.status != IBV_WC_SUCCESS) fail(done.status);
    const auto index = static_cast<std::uint32_t>(done.wr_id);
    send_room_ += static_cast<std::uint32_t>(done.wr_id >> 40U);
    const auto work = static_cast<Work>(static_cast<std::uint8_t>(done.wr_id >> 32U));
    if (work == Work::chunk) return Completion{Completion::Kind::chunk_sent, index, {}};
    if (work == Work::message) free_messages_.push_back(index);
    if (work != Work::receive) continue;

    Completion completion;
    if (done.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      completion = {Completion::Kind::immediate, be32toh(done.imm_data), {}};
    } else {
      const ByteView arrived = buffer(index).first(std::min<size_t>(done.byte_len, kMessageBytes));
      message_.assign(arrived.begin(), arrived.end());
      completion = {Completion::Kind::message, 0, message_};
    }
    post_receive(index);
    return completion;
  }
  return std::nullopt;
}

// One failure flushes every other request, and the flushes may be reported first.
void QueuePair::fail(ibv_wc_status status) {
  while (status == IBV_WC_WR_FLUSH_ERR && fetch()) {
    const ibv_wc_status next = std::exchange(fetched_, std::nullopt).value().status;
    if (next != IBV_WC_SUCCESS) status = next;
  }
  if (status == IBV_WC_WR_FLUSH_ERR) check_connected();
  throw lane_failure(status == IBV_WC_WR_FLUSH_ERR ? "the connection was lost"
                                                   : ibv_wc_status_str(status));
}

void QueuePair::check_connected() {
  while (const std::optional<CmEvent> event = next_event(channel_.get())) {
    if (event->type == RDMA_CM_EVENT_ESTABLISHED || event->type == RDMA_CM_EVENT_ADDR_CHANGE)
      continue;
    throw lane_failure(describe(*event));
  }
}

// Arm, poll, then sleep: a completion that came before the arming raises no event.
void QueuePair::watch(PollSet& set) {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (armed_ && ibv_get_cq_event(completion_channel_.get(), &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    armed_ = false;
  }
  if (!std::exchange(armed_, true)) check(ibv_req_notify_cq(completions_.get(), 0));
  if (fetch()) set.stay_awake();
  set.add(completion_channel_->fd);
  set.add(channel_->fd);
}

void QueuePair::close() {
  if (queue_pair_) (void)rdma_disconnect(id_.get());
  queue_pair_.reset();
}

}  // namespace rdcp::net::rdma
