#include "../connected.hpp"
#include "../pending.hpp"
#include "step.hpp"

namespace rdcp::launch {
namespace {

using namespace std::chrono_literals;

Error explain_silent_task(const wire::Channel& channel) {
  return channel.ended() ? Error(Status::start, "rdcp ended without an answer")
                         : Error(Status::timeout, "rdcp did not answer before the timeout");
}

// The end is pending until its task has called, or another way to start it has been taken.
class Task final : public Pending {
 public:
  Task(std::shared_ptr<Step> step, std::string node, Fallback fallback)
      : step_(std::move(step)), node_(std::move(node)), fallback_(std::move(fallback)) {}

  std::vector<std::string> take_messages() override {
    std::vector<std::string> lines = step_->take_messages();
    for (std::string& line : Pending::take_messages()) lines.push_back(std::move(line));
    return lines;
  }

 private:
  void watch_start(PollSet& set) override { set.wake_within(5ms); }

  Error explain_timeout() const override {
    return Error(Status::timeout, "srun did not start rdcp before the timeout")
        .hint("--launcher=ssh logs in instead");
  }

  std::unique_ptr<Launched> find_end() override {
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
};

}  // namespace

std::unique_ptr<Launched> launch_by_srun(std::shared_ptr<Step> step, const std::string& node,
                                         Fallback fallback) {
  return std::make_unique<Task>(std::move(step), node, std::move(fallback));
}

}  // namespace rdcp::launch
