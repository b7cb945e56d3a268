// A mover that copies locally has both its ends in one process, behind one login. The sender has
// the channel, and the receiver's messages travel on it in envelopes. The two ends' messages to
// each other never leave the process.
#include "rdcp/launch/launched.hpp"
#include "rdcp/wire/movers.hpp"

namespace rdcp::launch {
namespace {

// The Coordinator's side: one of the two ends.
class SharedLogin final : public Launched, wire::Channel {
 public:
  struct Shared {
    std::unique_ptr<Launched> process;
    std::optional<wire::Frame> unread;  // one end has read it, and it is the other's
    bool hung_up = false;
  };

  SharedLogin(std::shared_ptr<Shared> shared, bool sends)
      : shared_(std::move(shared)), sends_(sends) {}

  wire::Channel& channel() override { return *this; }
  void watch(PollSet& set) override {
    if (sends_) process_.watch(set);
    if (shared_->unread) set.stay_awake();
  }
  std::vector<std::string> take_messages() override { return process_.take_messages(); }
  bool prompting() const override { return process_.prompting(); }
  bool uploading() const override { return process_.uploading(); }
  Error explain_no_start() override { return process_.explain_no_start(); }
  void hang_up() override {
    if (!std::exchange(shared_->hung_up, true)) process_.hang_up();
  }
  bool await_exit(Time deadline) override { return process_.await_exit(deadline); }
  bool kill() override { return process_.kill(); }

 private:
  void send(wire::Frame frame) override {
    process_.channel().send(sends_ ? std::move(frame)
                                   : wire::ForReceiver::around(0, std::move(frame)));
  }
  void flush() override { process_.channel().flush(); }
  std::size_t backlog_bytes() const override { return process_.channel().backlog_bytes(); }
  void watch(PollSet& set) const override { process_.channel().watch(set); }

  // Neither end has gone while the other's last words, which may say why, are unread.
  bool ended() const override { return process_.channel().ended() && !shared_->unread; }

  // It reads no further than the other end's next frame, which keeps the two in order.
  std::optional<wire::Frame> receive() override {
    std::optional<wire::Frame>& next = shared_->unread;
    if (!next) next = process_.channel().receive();
    if (!next || sends_ == (next->type == wire::Type::for_receiver)) return std::nullopt;
    wire::Frame frame = *std::exchange(next, std::nullopt);
    return sends_ ? std::move(frame) : wire::decode<wire::ForReceiver>(frame).open();
  }

  std::shared_ptr<Shared> shared_;
  bool sends_;
  Launched& process_ = *shared_->process;
};

// The mover's side: the sender's channel. It starts the receiver when the first envelope comes,
// which is before the sender has its job.
class SharedChannel final : public wire::Channel {
 public:
  SharedChannel(wire::Channel& outer, engine::Environment& environment)
      : outer_(outer), environment_(environment) {}

  void send(wire::Frame frame) override {
    (receiver_ && is_between_ends(frame.type) ? receiver_->channel() : outer_)
        .send(std::move(frame));
  }
  void flush() override {
    outer_.flush();
    if (receiver_) receiver_->channel().flush();
  }
  std::size_t backlog_bytes() const override { return outer_.backlog_bytes(); }
  bool ended() const override {
    return outer_.ended() || (receiver_ && receiver_->channel().ended());
  }
  void watch(PollSet& set) const override {
    outer_.watch(set);
    if (receiver_) receiver_->watch(set);
  }

  std::optional<wire::Frame> receive() override {
    while (std::optional<wire::Frame> frame =
               receiver_ ? receiver_->channel().receive() : std::nullopt) {
      if (is_between_ends(frame->type)) return frame;
      outer_.send(wire::ForReceiver::around(0, std::move(*frame)));
    }
    for (;;) {
      std::optional<wire::Frame> frame = outer_.receive();
      if (!frame || frame->type != wire::Type::for_receiver) return frame;
      if (!receiver_) start_receiver();
      receiver_->channel().send(wire::decode<wire::ForReceiver>(*frame).open());
    }
  }

  void hang_up() {
    if (receiver_) receiver_->hang_up();
  }

 private:
  void start_receiver() {
    environment_.shortcut = engine::make_shortcut();
    engine::Environment own = environment_;
    own.stop_fd = -1;
    own.on_closing = nullptr;
    receiver_ = launch_here(std::move(own));
  }

  wire::Channel& outer_;
  engine::Environment& environment_;
  std::unique_ptr<Launched> receiver_;
};

}  // namespace

std::unique_ptr<Launched> add_receiver(std::unique_ptr<Launched>& sender) {
  const auto shared = std::make_shared<SharedLogin::Shared>();
  shared->process = std::move(sender);
  sender = std::make_unique<SharedLogin>(shared, true);
  return std::make_unique<SharedLogin>(shared, false);
}

void serve_ends(wire::Channel& channel, engine::Environment environment) {
  SharedChannel shared(channel, environment);
  environment.may_change_directory = true;
  environment.on_closing = [&shared,
                            then = environment.on_closing](const engine::Outcome& outcome) {
    shared.hang_up();
    then(outcome);
  };
  engine::serve(shared, environment);
}

}  // namespace rdcp::launch
