#include "../connected.hpp"
#include "step.hpp"

namespace rdcp::launch {
namespace {

using namespace std::chrono_literals;

Error explain_silent_task(const wire::Channel& channel) {
  return channel.ended() ? Error(Status::start, "rdcp ended without an answer")
                         : Error(Status::timeout, "rdcp did not answer before the timeout");
}

// Stands in for an end until its task has called, or another way to start it has been taken.
class Task final : public Launched, wire::Channel {
 public:
  Task(std::shared_ptr<Step> step, std::string node, Fallback fallback)
      : step_(std::move(step)), node_(std::move(node)), fallback_(std::move(fallback)) {}

  wire::Channel& channel() override { return *this; }
  void watch(PollSet& set) override { end_ ? end_->watch(set) : set.wake_within(5ms); }
  bool prompting() const override { return end_ && end_->prompting(); }

  std::vector<std::string> take_messages() override {
    std::vector<std::string> lines = step_->take_messages();
    if (!end_) return lines;
    for (std::string& line : end_->take_messages()) lines.push_back(std::move(line));
    return lines;
  }

  Error explain_no_start() override {
    if (end_) return end_->explain_no_start();
    return failure_.value_or(Error(Status::timeout, "srun did not start rdcp before the timeout")
                                 .hint("--launcher=ssh logs in instead"));
  }

  void hang_up() override {
    if (end_) end_->hang_up();
  }
  bool await_exit(Time deadline) override { return !end_ || end_->await_exit(deadline); }
  bool kill() override { return !end_ || end_->kill(); }

 private:
  void send(wire::Frame frame) override {
    end_ ? end_->channel().send(std::move(frame)) : unsent_.push_back(std::move(frame));
  }
  void flush() override {
    if (end_) end_->channel().flush();
  }
  std::size_t backlog_bytes() const override { return end_ ? end_->channel().backlog_bytes() : 0; }
  bool ended() const override { return end_ ? end_->channel().ended() : failure_.has_value(); }
  void watch(PollSet& set) const override {
    if (end_) end_->channel().watch(set);
  }

  std::optional<wire::Frame> receive() override {
    try {
      if (!end_ && !failure_) end_ = find_end();
    } catch (Error& error) {
      failure_ = std::move(error);
    }
    if (!end_) return std::nullopt;
    for (wire::Frame& frame : std::exchange(unsent_, {})) send(std::move(frame));
    return end_->channel().receive();
  }

  std::unique_ptr<Launched> find_end() {
    try {
      std::unique_ptr<TlsStream> call = step_->claim(node_);
      return call ? std::make_unique<Connected>(std::move(call), explain_silent_task) : nullptr;
    } catch (Error& error) {
      return fallback_(std::move(error));
    }
  }

  std::shared_ptr<Step> step_;
  std::string node_;
  Fallback fallback_;
  std::vector<wire::Frame> unsent_;
  std::unique_ptr<Launched> end_;
  std::optional<Error> failure_;
};

}  // namespace

std::unique_ptr<Launched> launch_by_srun(std::shared_ptr<Step> step, const std::string& node,
                                         Fallback fallback) {
  return std::make_unique<Task>(std::move(step), node, std::move(fallback));
}

}  // namespace rdcp::launch
