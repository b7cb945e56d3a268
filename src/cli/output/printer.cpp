#include "printer.hpp"

#include <unistd.h>

#include <cerrno>

#include "rdcp/base/fd.hpp"

namespace rdcp::cli {
namespace {

// If the reader has gone, as after `| head`, the text is dropped and the copy goes on.
void write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t wrote = ::write(fd, text.data(), text.size());
    if (wrote >= 0) {
      text.remove_prefix(static_cast<std::size_t>(wrote));
    } else if (errno == EAGAIN) {  // another program has made the terminal non-blocking
      PollSet set;
      set.add(fd, POLLOUT);
      set.wait();
    } else if (errno != EINTR) {
      return;
    }
  }
}

}  // namespace

Printer::Printer() : thread_([this] { work(); }) {}

Printer::~Printer() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Printer::print(int fd, std::string text) {
  const std::lock_guard lock(mutex_);
  unwritten_ += text.size();
  if (!pieces_.empty() && pieces_.back().fd == fd) {
    pieces_.back().text += text;
  } else {
    pieces_.push_back({fd, std::move(text)});
    changed_.notify_all();
  }
}

bool Printer::behind() {
  const std::lock_guard lock(mutex_);
  return unwritten_ > kMiB;
}

bool Printer::drain(Time deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return unwritten_ == 0; });
}

void Printer::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return closing_ || !pieces_.empty(); });
    if (pieces_.empty()) return;
    const Piece piece = std::move(pieces_.front());
    pieces_.pop_front();
    lock.unlock();
    write_all(piece.fd, piece.text);
    lock.lock();
    unwritten_ -= piece.text.size();
    changed_.notify_all();
  }
}

}  // namespace rdcp::cli
