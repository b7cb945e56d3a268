#pragma once

#include <functional>

#include "rdcp/wire/channel.hpp"

namespace rdcp::engine {

// What the two ends of a local copy share, so that the data goes through no link.
class Shortcut;
std::shared_ptr<Shortcut> make_shortcut();

// Is one end of one transfer, sender or receiver as the Controller says. Failures go to the
// Controller. It returns when the Controller closes the channel or falls silent, or `stop_fd`
// (-1 for none) becomes readable.
//
// Before it returns it calls `on_closing`, then joins its threads and removes its partial files. A
// thread that is stuck in a file system makes that last for ever, so the caller must bound it.
void serve(wire::Channel& channel, int stop_fd, const std::function<void()>& on_closing,
           std::shared_ptr<Shortcut> shortcut = nullptr);

}  // namespace rdcp::engine
