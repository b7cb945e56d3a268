#pragma once

#include "rdcp/launch/launched.hpp"

namespace rdcp::launch {

// Stands in for an end that has no channel yet, so that the Coordinator need not block on it. What
// is sent meanwhile waits here.
class Pending : public Launched, wire::Channel {
 public:
  wire::Channel& channel() override { return *this; }
  void watch(PollSet& set) override { end_ ? end_->watch(set) : watch_start(set); }
  bool prompting() const override { return end_ && end_->prompting(); }
  bool uploading() const override { return end_ && end_->uploading(); }
  std::vector<std::string> take_messages() override {
    return end_ ? end_->take_messages() : std::vector<std::string>();
  }
  Error explain_no_start() override {
    return end_ ? end_->explain_no_start() : failure_.value_or(explain_timeout());
  }

  void hang_up() override {
    if (end_) end_->hang_up();
  }
  bool await_exit(Time deadline) override { return !end_ || end_->await_exit(deadline); }
  bool kill() override { return !end_ || end_->kill(); }

 private:
  // Returns null while the end is still starting, and throws if it will never start.
  virtual std::unique_ptr<Launched> find_end() = 0;
  virtual void watch_start(PollSet& set) = 0;
  virtual Error explain_timeout() const = 0;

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

  std::vector<wire::Frame> unsent_;
  std::unique_ptr<Launched> end_;
  std::optional<Error> failure_;
};

}  // namespace rdcp::launch
