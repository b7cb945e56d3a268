// Sends standard input, or one file to the other end's standard output, strictly in order.
#include <fcntl.h>
#include <unistd.h>

#include "../edges/edges.hpp"
#include "rdcp/crypto/sha256.hpp"
#include "rdcp/fs/data_time.hpp"
#include "rdcp/fs/expand.hpp"
#include "rdcp/fs/reach.hpp"
#include "rdcp/fs/reader.hpp"
#include "rdcp/transfer/receiver.hpp"
#include "rdcp/wire/pipe.hpp"

namespace rdcp::engine {
namespace {

using Pack = std::shared_ptr<fs::Reader::Pack>;

class PipeSendingRole final : public Role {
 public:
  PipeSendingRole(Context& context, Edges& edges) : Role(context, edges) {
    context_.in_pool([this] { return open(); },
                     [this](const wire::PipeOpen& opened) {
                       reading_ = false;
                       context_.channel.send(wire::encode(opened));
                     });
  }

  void receive(const wire::Frame& frame) override {
    if (frame.type == wire::Type::finished && ended_) {
      finished_ = true;
    } else if (frame.type == wire::Type::wants) {
      for (const wire::Want& want : wire::decode<wire::Wants>(frame).wants) resend(want.range);
    } else {
      taken_ = wire::decode<wire::PipeTaken>(frame).bytes;
      if (*taken_ > sent_) throw protocol_error("it took more than was sent");
      kept_.erase(kept_.begin(), kept_.lower_bound(*taken_));
    }
  }

  void lanes_planned(wire::Edge /*edge*/, const wire::LanePlan& plan) override {
    chunk_bytes_ = plan.chunk_bytes;
  }

  void advance() override {
    if (chunk_bytes_ == 0 || !taken_ || reading_ || ended_) return;
    const std::uint64_t chunks = (*taken_ + wire::kPipeWindowBytes - sent_) / chunk_bytes_;
    reading_ = chunks > 0;
    if (!reading_) return;
    context_.in_pool([this, chunks] { return read_chunks(chunks); },
                     [this](const std::optional<wire::PipeEnd>& end) {
                       reading_ = false;
                       ended_ = end.has_value();
                       if (end) context_.channel.send(wire::encode(*end));
                     });
  }

  bool finished() const override { return finished_; }
  void add_counts(wire::Heartbeat& heartbeat) override {
    heartbeat.files.copied = finished_ ? 1 : 0;
  }

 private:
  void resend(Range range) {
    const auto found = kept_.find(range.offset);
    if (found == kept_.end() || context_.shortcut)
      throw protocol_error("it wants what was not sent");
    edges_.sole().source().add(found->second);
  }

  // The rest runs in the file pool, one task at a time.
  wire::PipeOpen open() {
    if (!context_.job.from_stdin)
      open_file(context_.sources.empty() ? "" : context_.sources.front().c_str());
    (void)::fcntl(fd(), F_SETPIPE_SZ, kMiB);  // so that its writer is seldom stopped
    const fs::Stat status = fs::look_up(fd(), "").value_or(fs::Stat{});
    if (S_ISDIR(status.st_mode)) {
      throw Error(Status::partial, "cannot stream")
          .on(place_->name)
          .because(EISDIR)
          .hint("send it through tar");
    }
    if (S_ISREG(status.st_mode)) stamp_ = fs::stamp_of(status);
    if (stamp_) fs::await_next_tick(stamp_->ctime);
    first_ = read(wire::kMinChunkBytes);
    const auto size = stamp_ ? std::optional(stamp_->size) : std::nullopt;
    return {at_end_ || size.value_or(UINT64_MAX) < transfer::Receiver::kSmallJobBytes, size};
  }

  void open_file(const std::string& operand) {
    const auto paths =
        context_.job.remote_source ? fs::expand_pattern(operand) : std::vector{operand};
    if (paths.size() > 1) {
      throw Error(Status::selection, "cannot stream")
          .on(operand)
          .because("it matches several files");
    }
    place_ = transfer::make_place(nullptr, paths.front());
    context_.pool.working_on(place_, {});
    file_ = fs::open_path(place_->name, O_RDONLY | O_NOCTTY | O_NONBLOCK);
    if (!file_) throw fs::path_error(Status::partial, "cannot open").on(place_->name);
    const mode_t mode = fs::look_up(fd(), "").value_or(fs::Stat{}).st_mode;
    if (fs::is_confined() && !S_ISREG(mode) && !S_ISDIR(mode)) {
      throw Error(Status::partial, "cannot stream")
          .on(place_->name)
          .because("rdcpd reads only regular files");
    }
  }

  Bytes read(std::size_t most) {
    const fs::DataTime time;
    Bytes data(most);
    std::size_t got = 0;
    for (PollSet set; got < most && !at_end_;) {
      context_.pool.working_on(place_, {});  // an idle pipe is no stall, and must not block an exit
      set.add(fd());
      set.wait(std::chrono::milliseconds(100));
      if (!set.was_ready(fd())) continue;
      const ssize_t more = ::read(fd(), &data[got], most - got);
      if (more < 0 && errno != EINTR && errno != EAGAIN) {
        throw system_error(Status::storage, "cannot read").on(place_->name);
      }
      at_end_ = more == 0;
      got += static_cast<std::size_t>(std::max<ssize_t>(more, 0));
    }
    data.resize(got);
    return data;
  }

  std::optional<wire::PipeEnd> read_chunks(std::uint64_t count) {
    for (; count > 0; --count) {
      Bytes data = read_ == 0 ? std::exchange(first_, {}) : read(chunk_bytes_);
      if (data.empty()) return end();
      if (context_.job.copy.verify) hash_.add(data);
      const Range range{read_, data.size()};
      read_ = range.end();
      const Pack pack(new fs::Reader::Pack{{{1, 0, range}}, std::move(data), {}});
      context_.post([this, range, pack] {
        sent_ = range.end();
        kept_[range.offset] = pack;
        edges_.sole().source().add(pack);
      });
    }
    return std::nullopt;
  }

  wire::PipeEnd end() {
    if (stamp_ && fs::stamp_of(fs::look_up(fd(), "").value_or(fs::Stat{})) != *stamp_) {
      throw Error(Status::partial, "cannot stream")
          .on(place_->name)
          .because("it changed while it was read");
    }
    return {read_, hash_.finish()};
  }

  int fd() const { return file_ ? file_.get() : STDIN_FILENO; }

  std::uint32_t chunk_bytes_ = 0;
  std::map<std::uint64_t, Pack> kept_;  // by offset, until they are taken
  std::uint64_t sent_ = 0;
  std::optional<std::uint64_t> taken_;
  bool reading_ = true;  // or opening, which reads the first bytes
  bool ended_ = false;
  bool finished_ = false;

  // The file pool's.
  transfer::PlacePtr place_ = transfer::make_place(nullptr, "standard input");
  Fd file_;
  std::optional<transfer::Stamp> stamp_;
  Bytes first_;  // read early, to learn whether lanes are worth it
  std::uint64_t read_ = 0;
  bool at_end_ = false;
  crypto::Sha256 hash_;
};

}  // namespace

std::unique_ptr<Role> make_pipe_sending_role(Context& context, Edges& edges) {
  return std::make_unique<PipeSendingRole>(context, edges);
}

}  // namespace rdcp::engine
