// rdcp_lane_cost FILE SEAL bare|lane: prints the GiB/s at which one core reads and seals a cached
// file, in a bare loop or in a real sending lane whose Link costs nothing.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "engine/lanes/send_lane.hpp"

namespace rdcp::bench {
namespace {

constexpr net::LinkShape kShape{8, kMiB};

class FreeLink final : public net::SendLink {
 public:
  const net::SlotPool& pool() const override { return pool_; }
  std::unique_ptr<net::Window> expose(ByteSpan /*memory*/) override { return nullptr; }
  void watch(PollSet& /*set*/) override {}
  void close() override {}
  bool has_credit() const override { return !sent_; }
  void send(const Chunk& chunk) override { sent_ = chunk.slot; }
  std::optional<Event> collect() override {
    return sent_ ? std::optional(Event{std::exchange(sent_, std::nullopt), {}}) : std::nullopt;
  }

 private:
  net::SlotPool pool_{kShape};
  std::optional<std::uint32_t> sent_;
};

void run_bare(const Fd& file, std::uint64_t size, wire::Seal seal) {
  const net::SlotPool pool(kShape);
  const ByteSpan buffer = pool.payload(0);
  crypto::Sealer sealer({}, seal);
  for (std::uint64_t at = 0; at < size; at += buffer.size()) {
    RDCP_ASSERT(::pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(at)) > 0);
    sealer.seal({}, buffer, buffer.data(), pool.header(0));
  }
}

void run_lane(const Fd& file, std::uint64_t size, wire::Seal seal) {
  const wire::LanePlan plan{wire::Transport::tcp, seal, 1, kShape.chunk_bytes, kShape.slots};
  fs::DirectPolicy direct(wire::When::never, {});
  const auto stream = std::make_shared<engine::OpenRange>();
  stream->want.range = {0, size};
  stream->opened.data.emplace(file.get(), size, AT_FDCWD, "", O_RDONLY, "", direct);
  engine::BlockSource work;
  work.follow(plan);
  work.add(stream);
  engine::Throttle throttle(0, nullptr);
  engine::SendLane lane({.link = {.sender = std::make_unique<FreeLink>()},
                         .disk = fs::make_uring_queue(engine::kDiskQueueDepth),
                         .plan = plan,
                         .throttle = &throttle},
                        work);
  for (PollSet set; lane.counters().bytes < size;) {
    RDCP_ASSERT(stream->read_error == 0);
    if (lane.step()) continue;
    lane.watch(set);
    set.wait();
  }
}

double measure(const std::string& path, std::string_view seal_name, bool bare) {
  wire::Seal seal = wire::Seal::aes_gcm;
  for (const wire::Seal other : {wire::Seal::gmac, wire::Seal::xxh128}) {
    if (name_of(other) == seal_name) seal = other;
  }
  const Fd file(::open(path.c_str(), O_RDONLY));
  const std::uint64_t size = std::filesystem::file_size(path);
  const std::clock_t started = std::clock();
  (bare ? run_bare : run_lane)(file, size, seal);
  const double seconds = static_cast<double>(std::clock() - started) / CLOCKS_PER_SEC;
  return static_cast<double>(size) / (1024 * kMiB) / seconds;
}

}  // namespace
}  // namespace rdcp::bench

int main(int argc, char** argv) {
  if (argc != 4) return 1;
  std::cout << rdcp::bench::measure(argv[1], argv[2], std::string_view(argv[3]) == "bare") << '\n';
}
