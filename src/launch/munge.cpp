#include "rdcp/launch/munge.hpp"

#include <algorithm>
#include <cstring>

#include "rdcp/base/error.hpp"
#include "rdcp/base/fd.hpp"
#include "rdcp/base/library.hpp"

namespace rdcp::launch {
namespace {

// It keeps a credential for another service from passing here, and one of these from passing there.
constexpr std::string_view kPurpose = "rdcp tls key ";

// libmunge is loaded at run time, so rdcp builds without it. These numbers are those of munge.h.
constexpr int kOptionCipher = 0;
constexpr int kOptionSocket = 8;
constexpr int kOptionUidRestriction = 9;
constexpr int kCipherAes128 = 4;

class Munge : NonCopyable {
 public:
  explicit Munge(const std::string& socket)
      : context_(call<void*()>("munge_ctx_create")(), call<void(void*)>("munge_ctx_destroy")) {
    if (!context_) throw std::bad_alloc();
    if (!socket.empty()) set(kOptionSocket, socket.c_str());
  }

  template <class Value>
  void set(int option, Value value) {
    check(call<int(void*, int, ...)>("munge_ctx_set")(context_.get(), option, value));
  }

  std::string encode(const std::string& payload) {
    char* text = nullptr;
    const int result = call<int(char**, void*, const void*, int)>("munge_encode")(
        &text, context_.get(), payload.data(), static_cast<int>(payload.size()));
    const Handle<void, std::free> owner(text);
    check(result);
    return text;
  }

  // libmunge also returns the payload of a credential that it refuses as expired or replayed.
  std::string decode(const std::string& text, uid_t& uid) {
    void* payload = nullptr;
    int size = 0;
    const int result = call<int(const char*, void*, void**, int*, uid_t*, gid_t*)>("munge_decode")(
        text.c_str(), context_.get(), &payload, &size, &uid, nullptr);
    const Handle<void, std::free> owner(payload);
    check(result);
    return payload != nullptr
               ? std::string(static_cast<const char*>(payload), static_cast<std::size_t>(size))
               : "";
  }

 private:
  template <class Function>
  static Function* call(const char* name) {
    static const Library library("libmunge.so.2");
    return reinterpret_cast<Function*>(library.find(name));
  }

  void check(int result) const {
    if (result == 0) return;
    const char* reason = call<const char*(void*)>("munge_ctx_strerror")(context_.get());
    throw Error(Status::start, "").because(reason != nullptr ? reason : "MUNGE gives no reason");
  }

  std::unique_ptr<void, void (*)(void*)> context_;
};

}  // namespace

Credential make_credential(const std::string& socket) {
  Credential credential;
  crypto::fill_random(credential.key);
  Munge munge(socket);
  munge.set(kOptionCipher, kCipherAes128);  // the site's default might be no cipher
  munge.set(kOptionUidRestriction, uid_t{0});
  credential.text = munge.encode(std::string(kPurpose).append(as_text(credential.key)));
  return credential;
}

Credential open_credential(const std::string& text, const std::string& socket) {
  Credential credential{text};
  const std::string payload = Munge(socket).decode(text, credential.uid);
  if (!payload.starts_with(kPurpose) || payload.size() != kPurpose.size() + credential.key.size()) {
    throw Error(Status::start, "").because("it was not made for rdcpd");
  }
  std::memcpy(credential.key.data(), &payload[kPurpose.size()], credential.key.size());
  return credential;
}

}  // namespace rdcp::launch
