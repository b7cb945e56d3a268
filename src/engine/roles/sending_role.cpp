#include "../lanes/send_lane.hpp"
#include "rdcp/fs/expand.hpp"
#include "rdcp/fs/walker.hpp"
#include "rdcp/transfer/sender.hpp"
#include "role.hpp"

namespace rdcp::engine {
namespace {

using transfer::Reading;
using transfer::SourceFile;
using Sources = std::vector<fs::Walker::Source>;

// A list of files can be long, and on a slow file system. So it is looked for in parallel, a round
// of batches at a time, and then taken in order.
struct Round {
  static constexpr std::size_t kMostBatches = wire::kMaxMetadataThreads;

  std::shared_ptr<fs::Walker::Top> top;
  std::vector<Sources> batches;
  std::atomic<std::size_t> unfinished = 0;
  std::size_t end = 0;  // in the list
};

std::optional<std::string> base_of(const wire::Job& job) {
  return job.base && job.remote_source ? fs::expand_home(*job.base) : job.base;
}

class SendingRole final : public Role, transfer::Sender::Actions {
 public:
  explicit SendingRole(Context& context)
      : context_(context),
        walker_(context.directories, context.metadata, context.filter, base_of(context.job),
                context.progress(), context.tables.memory()),
        reader_(context.directories, context.metadata, context.direct),
        surveying_(context.job.copy.walks_twice()) {
    start_walk();
  }

  void receive(const wire::Frame& frame) override {
    sender_->receive(frame);
    if (sender_->finished() && std::exchange(surveying_, false)) start_walk();
  }

  void lanes_planned(const wire::LanePlan& plan) override {
    work_.emplace(plan);
    chunk_bytes_ = plan.chunk_bytes;
    sender_->lanes_ready(chunk_bytes_);
  }

  std::unique_ptr<Lane> make_lane(LaneKit kit) override {
    return make_sending_lane(std::move(kit), *work_);
  }

  void advance() override { sender_->advance(); }
  bool finished() const override { return sender_->finished(); }
  wire::FileTally tally() override { return {.copied = sender_->files_wanted()}; }

 private:
  void start_walk() {
    const transfer::Sender::Limits limits{.listings = context_.budget.threads,
                                          .streams = context_.budget.large_files,
                                          .packs = 2 * context_.budget.threads + wire::kMaxLanes,
                                          .pack_bytes = kSmallFileBytes};
    sender_.emplace(static_cast<Actions&>(*this), limits, context_.job.copy);
    sender_->lanes_ready(chunk_bytes_);
    context_.pool.submit([this] {
      context_.pool.working_on(transfer::make_place(nullptr, context_.job.base.value_or(".")), {});
      start_round(std::make_shared<fs::Walker::Top>(walker_), 0);
    });
  }

  void start_round(std::shared_ptr<fs::Walker::Top> top, std::size_t first) {
    const std::size_t left = context_.sources.size() - first;
    if (left == 0) return begin(top->finish());
    const std::size_t count = std::min(left, Round::kMostBatches * wire::kPageEntries);
    const std::size_t batches = (count - 1) / wire::kPageEntries + 1;
    const auto round = std::make_shared<Round>();
    round->top = std::move(top);
    round->batches.resize(batches);
    round->unfinished = batches;
    round->end = first + count;
    for (std::size_t batch = 0; batch < batches; ++batch) {
      context_.pool.submit([this, round, batch, from = first + batch * wire::kPageEntries] {
        round->batches[batch] = look_for(from, std::min(from + wire::kPageEntries, round->end));
        if (--round->unfinished == 0) end_round(*round);
      });
    }
  }

  Sources look_for(std::size_t first, std::size_t end) {
    Sources found;
    const bool expand = context_.job.remote_source && !context_.job.base;
    for (std::size_t index = first; index < end; ++index) {
      const std::string operand(context_.sources[index]);
      context_.pool.working_on(transfer::make_place(nullptr, operand), {});
      for (std::string& path : expand ? fs::expand_pattern(operand) : std::vector{operand}) {
        found.push_back(walker_.look_for(std::move(path)));
      }
    }
    return found;
  }

  void end_round(Round& round) {
    for (const Sources& batch : std::exchange(round.batches, {})) {
      for (const fs::Walker::Source& source : batch) {
        if (const std::optional<Error> problem = round.top->add(source)) {
          context_.wait_for_reader();
          context_.post([this, problem] { report(*problem); });
        }
      }
    }
    start_round(std::move(round.top), round.end);
  }

  void begin(fs::Walker::Start start) {
    context_.post([this, start = std::move(start)] {
      if (start.problem) report(*start.problem);
      sender_->start(start.begin, start.top);
    });
  }

  void send(wire::Frame frame) override { context_.channel.send(std::move(frame)); }
  void report(Error problem) override {
    if (!surveying_) context_.reporter.add(std::move(problem));  // the second walk meets it again
  }

  void list(wire::Number directory, transfer::CursorPtr cursor) override {
    context_.in_pool(
        [this, cursor = std::move(cursor)] {
          return walker_.list(*cursor, sender_->destination());
        },
        [this, directory](transfer::Page page) { sender_->listed(directory, std::move(page)); });
  }

  void digest(std::uint64_t batch, std::vector<transfer::SourceRange> ranges) override {
    context_.in_pool(
        [this, batch, ranges = std::move(ranges)] {
          wire::Digests answer{batch, {}};
          for (const auto& range : ranges) {
            answer.digests.push_back(reader_.digest(range, context_.progress()));
          }
          return answer;
        },
        [this](const wire::Digests& answer) { sender_->digested(answer); });
  }

  void remove(wire::Number page, std::vector<SourceFile> files, std::string marker) override {
    context_.pool.submit([this, page, files = std::move(files), marker = std::move(marker)] {
      for (const SourceFile& file : files) {
        context_.pool.working_on(file.directory, file.name);
        try {
          reader_.remove(file, marker);
        } catch (Error& error) {
          error.path = full_path(*file.directory, file.name);
          context_.report_from_pool(error);
        }
      }
      context_.post([this, page] { sender_->removed(page); });
    });
  }

  void pack(std::vector<SourceFile> files) override {
    context_.pool.submit([this, files = std::move(files)] {
      std::uint64_t bytes = 0;
      for (const SourceFile& file : files) bytes += file.size;
      const std::shared_ptr<fs::Reader::Pack> pack(new fs::Reader::Pack, [this, bytes](auto* gone) {
        delete gone;
        context_.post([this, bytes] { sender_->pack_gone(bytes); });
      });
      pack->payload.reserve(bytes + 1);
      for (const SourceFile& file : files) {
        context_.pool.working_on(file.directory, file.name);
        reader_.add_to_pack(file, *pack);
      }
      for (const Reading& reading : pack->left_out) {
        context_.post([this, reading] { sender_->not_packed(reading); });
      }
      if (!pack->extents.empty()) work_->add(pack);
    });
  }

  void stream(SourceFile file, wire::Want want) override {
    context_.pool.submit([this, file = std::move(file), want] {
      context_.pool.working_on(file.directory, file.name);
      const auto stream = std::make_shared<Stream>();
      stream->file = file;
      stream->want = want;
      stream->sparse = context_.job.copy.sparse;
      const Reading reading = reader_.open(file, stream->opened);
      if (reading.word.says != wire::Word::Says::held) return give_word(reading);
      // The lanes share a second count of references, and the file is checked when it runs out.
      work_->add({stream.get(), [this, stream](Stream*) { check_after_last_read(stream); }});
    });
  }

  void check_after_last_read(const std::shared_ptr<Stream>& stream) {
    context_.pool.submit([this, stream] {
      context_.pool.working_on(stream->file.directory, stream->file.name);
      const Fd fd = std::move(stream->opened.fd);
      stream->opened.data.reset();
      give_word(reader_.check(stream->file, fd.get(), stream->read_error));
    });
  }

  void give_word(const Reading& reading) {
    context_.post([this, reading] { sender_->streamed(reading); });
  }

  Context& context_;
  fs::Walker walker_;
  fs::Reader reader_;
  bool surveying_;  // in the first walk of --delete-before
  std::uint32_t chunk_bytes_ = 0;
  std::optional<transfer::Sender> sender_;
  std::optional<WorkQueue> work_;
};

}  // namespace

std::unique_ptr<Role> make_sending_role(Context& context) {
  return std::make_unique<SendingRole>(context);
}

}  // namespace rdcp::engine
