#include <pthread.h>

#include <future>

#include "rdcp/engine/end.hpp"
#include "rdcp/launch/launched.hpp"

namespace rdcp::launch {
namespace {

class Here final : public Launched {
 public:
  explicit Here(engine::Environment environment) {
    std::pair<Fd, Fd> sockets = socket_pair();
    channel_.emplace(std::move(sockets.first));
    auto serve = [socket = std::move(sockets.second),
                  environment = std::move(environment)]() mutable {
      ::pthread_setname_np(::pthread_self(), "rdcp-end");
      wire::StreamChannel channel(std::move(socket));
      engine::serve(channel, environment);
    };
    exited_ = std::async(std::launch::async, std::move(serve));
  }

  wire::Channel& channel() override { return *channel_; }
  Error explain_no_start() override { return {Status::start, "cannot start the local end"}; }
  void hang_up() override { channel_.reset(); }
  bool await_exit(Time deadline) override {
    return exited_.wait_until(deadline) == std::future_status::ready;
  }
  bool kill() override { return false; }

 private:
  std::future<void> exited_;                    // its destructor joins the thread
  std::optional<wire::StreamChannel> channel_;  // destroyed first, which tells the end to exit
};

}  // namespace

std::unique_ptr<Launched> launch_here(engine::Environment environment) {
  return std::make_unique<Here>(std::move(environment));
}

}  // namespace rdcp::launch
