#pragma once

#include <future>
#include <map>

#include "../context.hpp"

namespace rdcp::engine {

// Lets a thread of the file pool put a question to another party, and wait for the answer. Both
// messages have a `serial`.
template <class Question, class Answer>
class Questions : NonCopyable {
 public:
  Questions(Context& context, std::function<void(wire::Frame)> send)
      : context_(context), send_(std::move(send)) {}

  Answer ask(Question query) {
    const auto answer = std::make_shared<std::promise<Answer>>();
    std::future<Answer> given = answer->get_future();
    context_.post([this, answer, query = std::move(query)]() mutable {
      query.serial = next_serial_++;
      unanswered_[query.serial] = answer;
      send_(wire::encode(query));
    });
    while (given.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      context_.pool.throw_if_stopped();
    }
    return given.get();
  }

  // Call this on the control thread.
  void hear(const Answer& answer) {
    const auto asked = unanswered_.extract(answer.serial);
    if (!asked) throw protocol_error("it answers what was not asked");
    asked.mapped()->set_value(answer);
  }

 private:
  Context& context_;
  std::function<void(wire::Frame)> send_;
  std::uint64_t next_serial_ = 0;
  std::map<std::uint64_t, std::shared_ptr<std::promise<Answer>>> unanswered_;
};

}  // namespace rdcp::engine
