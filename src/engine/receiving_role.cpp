#include "lanes/receive_lane.hpp"
#include "rdcp/fs/destination.hpp"
#include "rdcp/fs/expand.hpp"
#include "rdcp/transfer/receiver.hpp"
#include "role.hpp"

namespace rdcp::engine {
namespace {

using transfer::Stored;

class ReceivingRole final : public Role, transfer::Receiver::Actions, ReceiveLane::Observer {
 public:
  ReceivingRole(Context& context, const std::vector<std::string>& sources,
                std::function<void(bool)> need_lanes)
      : context_(context),
        need_lanes_(std::move(need_lanes)),
        destination_(context.directories, context.metadata, context.budget.sync_batch),
        receiver_(*this, transfer::Request(sources, context.job.remote_source),
                  {.options = context.job.copy,
                   .report_changes = context.job.report_files,
                   .limits = {.open_files = context.budget.large_files,
                              .small_files = wire::kEntryWindow / 2,
                              .small_bytes = kSmallFileBytes}}) {}

  void receive(const wire::Frame& frame) override { receiver_.receive(frame); }
  void lanes_planned(const wire::LanePlan& plan) override {
    maps_ = plan.map_destination;
    intake().lanes_ready(plan.chunk_bytes);
  }
  std::unique_ptr<Lane> make_lane(LaneKit kit) override {
    return std::make_unique<ReceiveLane>(std::move(kit), targets_, static_cast<Observer&>(*this));
  }
  void advance() override { receiver_.advance(); }
  bool finished() const override { return receiver_.finished(); }
  wire::FileTally tally() const override { return receiver_.tally(); }

 private:
  transfer::Intake& intake() { return receiver_.intake(); }

  // Does `work` in the file pool, and hands its result to `then` on the control thread.
  void in_pool(auto work, auto then) {
    context_.pool.submit([this, work = std::move(work), then = std::move(then)] {
      context_.post([then, result = work()]() mutable { then(std::move(result)); });
    });
  }

  // Runs one step on a large file, and turns a failure into its result.
  Stored attempt(const transfer::IncomingFile& file, const auto& step) {
    context_.pool.working_on(file.directory, file.entry.name);
    try {
      step();
      return {file.number, {}};
    } catch (Error& error) {
      const std::string path = full_path(*file.directory, file.entry.name);
      return {file.number, fs::unless_fatal(std::move(error), path)};
    }
  }

  void send(wire::Frame frame) override { context_.channel.send(std::move(frame)); }
  void report(Error problem) override { context_.reporter.add(std::move(problem)); }
  void report_change(wire::Change change) override { context_.reporter.add(std::move(change)); }
  void need_lanes(bool small) override { need_lanes_(small); }

  void prepare(wire::Begin begin) override {
    in_pool(
        [this, begin = std::move(begin)] {
          std::string path = context_.job.destination;
          context_.pool.working_on(transfer::make_place(nullptr, path), {});
          // As in rsync, a pull that finds nothing leaves the destination alone.
          if (begin.shape == wire::Begin::Shape::nothing && context_.job.remote_source) {
            return transfer::Prepared{transfer::make_place(nullptr, path)};
          }
          if (context_.job.remote_destination) path = fs::expand_home(path);
          return destination_.prepare(path, begin);
        },
        [this](transfer::Prepared prepared) { receiver_.prepared(std::move(prepared)); });
  }

  void examine(std::shared_ptr<const transfer::Examination> page) override {
    in_pool(
        [this, page] {
          std::vector<transfer::Finding> findings;
          findings.reserve(page->entries.size());
          for (const wire::Entry& entry : page->entries) {
            context_.pool.working_on(page->directory, entry.name);
            findings.push_back(destination_.examine(*page, entry));
          }
          return findings;
        },
        [this, page](const auto& findings) { receiver_.examined(*page, findings); });
  }

  void finish_directory(transfer::FinishedDirectory directory) override {
    in_pool(
        [this, directory = std::move(directory)] {
          context_.pool.working_on(directory.place, {});
          return destination_.finish(directory);
        },
        [this](const Stored& result) { receiver_.directory_finished(result); });
  }

  void store(std::vector<transfer::PackedFile> files,
             std::shared_ptr<const Bytes> payload) override {
    const std::size_t bytes = payload->size();
    in_pool(
        [this, files = std::move(files), held = std::move(payload)] {
          return destination_.store(files, [this](const auto& directory, const auto& name) {
            context_.pool.working_on(directory, name);
          });
        },
        [this, bytes](const auto& results) { intake().pack_stored(results, bytes); });
  }

  void open(transfer::IncomingFile file) override {
    in_pool(
        [this, file = std::move(file)] {
          bool mappable = false;
          Stored result = attempt(file, [&] {
            auto target = std::make_shared<Target>(destination_.create(file), context_.direct);
            mappable = target->mappable();
            targets_.add(std::move(target));
          });
          return std::pair(std::move(result), mappable);
        },
        [this](const std::pair<Stored, bool>& result) {
          if (maps_ && context_.job.lanes.buffers == wire::Buffers::mapped && !result.second &&
              !result.first.problem) {
            context_.notify(Error(Status::ok, "writing through the pool")
                                .because("only a destination on tmpfs can be file-backed safely"));
          }
          intake().opened(result.first, result.second);
        });
  }

  void commit(wire::Number file) override {
    in_pool(
        [this, target = targets_.remove(file)] {
          Stored result = attempt(target->file(), [&] { target->commit(); });
          target->discard();  // if that failed
          return result;
        },
        [this](const Stored& result) { intake().committed(result); });
  }

  void discard(wire::Number file) override {
    in_pool([this, target = targets_.remove(
                       file)] { return attempt(target->file(), [&] { target->discard(); }); },
            [this](const Stored& result) { intake().discarded(result.number); });
  }

  void pack_arrived(transfer::Pack pack) override {
    context_.post([this, pack = std::move(pack)] { intake().pack_arrived(pack); });
  }
  void filled(wire::Number file, std::uint32_t attempt) override {
    context_.post([this, file, attempt] { intake().filled(file, attempt); });
  }
  void damaged(wire::ChunkHeader header) override {
    context_.post([this, header = std::move(header)] { intake().damaged(header); });
  }

  Context& context_;
  std::function<void(bool)> need_lanes_;
  fs::Destination destination_;
  Targets targets_;
  transfer::Receiver receiver_;
  bool maps_ = false;
};

}  // namespace

std::unique_ptr<Role> make_receiving_role(Context& context, const std::vector<std::string>& sources,
                                          std::function<void(bool)> need_lanes) {
  return std::make_unique<ReceivingRole>(context, sources, std::move(need_lanes));
}

}  // namespace rdcp::engine
