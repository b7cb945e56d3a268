#include "lanes/send_lane.hpp"
#include "rdcp/fs/expand.hpp"
#include "rdcp/fs/walker.hpp"
#include "rdcp/transfer/sender.hpp"
#include "role.hpp"

namespace rdcp::engine {
namespace {

using transfer::Reading;
using transfer::SourceFile;

class SendingRole final : public Role, transfer::Sender::Actions {
 public:
  SendingRole(Context& context, std::vector<std::string> sources)
      : context_(context),
        walker_(context.directories, context.metadata,
                [&pool = context.pool](const auto& directory, const auto& name) {
                  pool.working_on(directory, name);
                }),
        reader_(context.directories, context.metadata, context.direct),
        sender_(*this, {.listings = context.budget.threads,
                        .streams = context.budget.large_files,
                        .packs = 2 * context.budget.threads + wire::kMaxLanes,
                        .pack_bytes = kSmallFileBytes}) {
    context_.pool.submit([this, given = std::move(sources)] { start(given); });
  }

  void receive(const wire::Frame& frame) override { sender_.receive(frame); }

  void lanes_planned(const wire::LanePlan& plan) override {
    work_.emplace(plan);
    sender_.lanes_ready(plan.chunk_bytes);
  }

  std::unique_ptr<Lane> make_lane(LaneKit kit) override {
    return std::make_unique<SendLane>(std::move(kit), *work_);
  }

  void advance() override { sender_.advance(); }
  bool finished() const override { return sender_.finished(); }
  wire::FileTally tally() const override { return {}; }

 private:
  void start(const std::vector<std::string>& given) {
    std::vector<std::string> expanded;
    if (context_.job.remote_source) {
      for (const std::string& source : given) {
        context_.pool.working_on(transfer::make_place(nullptr, source), {});
        for (std::string& path : fs::expand_pattern(source)) expanded.push_back(std::move(path));
      }
    }
    context_.post([this, found = walker_.start(context_.job.remote_source ? expanded : given)] {
      for (const Error& problem : found.problems) report(problem);
      sender_.start(found.begin, found.top);
    });
  }

  void send(wire::Frame frame) override { context_.channel.send(std::move(frame)); }
  void report(Error problem) override { context_.reporter.add(std::move(problem)); }

  void list(wire::Number directory, transfer::CursorPtr cursor) override {
    context_.pool.submit([this, directory, cursor = std::move(cursor)] {
      context_.post(
          [this, directory, page = walker_.list(*cursor, sender_.destination())]() mutable {
            sender_.listed(directory, std::move(page));
          });
    });
  }

  void pack(std::vector<SourceFile> files) override {
    context_.pool.submit([this, files = std::move(files)] {
      std::uint64_t bytes = 0;
      for (const SourceFile& file : files) bytes += file.size;
      const std::shared_ptr<fs::Reader::Pack> pack(new fs::Reader::Pack, [this, bytes](auto* gone) {
        delete gone;
        context_.post([this, bytes] { sender_.pack_gone(bytes); });
      });
      pack->payload.reserve(bytes + 1);
      for (const SourceFile& file : files) {
        context_.pool.working_on(file.directory, file.name);
        reader_.add_to_pack(file, *pack);
      }
      for (const Reading& reading : pack->left_out) {
        context_.post([this, reading] { sender_.not_packed(reading); });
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
    context_.post([this, reading] { sender_.streamed(reading); });
  }

  Context& context_;
  fs::Walker walker_;
  fs::Reader reader_;
  transfer::Sender sender_;
  std::optional<WorkQueue> work_;
};

}  // namespace

std::unique_ptr<Role> make_sending_role(Context& context, std::vector<std::string> sources) {
  return std::make_unique<SendingRole>(context, std::move(sources));
}

}  // namespace rdcp::engine
