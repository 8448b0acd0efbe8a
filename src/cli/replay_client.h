#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace cairn {

struct ServerReply {
  long status = 0;
  std::string body;  // JSON, or a whole stream of events.
  double seconds = 0;
};

// Posts JSON to one server, over a connection that it keeps. It follows no redirects, so the key
// and the prompts go nowhere else.
class ReplayClient {
 public:
  // `url` may end in /v1, as OpenAI's clients have it. Throws kInvalidArgument.
  ReplayClient(const std::string& url, const std::string& api_key);
  ReplayClient(const ReplayClient&) = delete;
  ReplayClient& operator=(const ReplayClient&) = delete;

  // Throws kNetwork unless a whole reply comes.
  ServerReply post(std::string_view route, const std::string& body);

 private:
  std::string base_;
  std::string origin_;  // For messages: unlike base_, it holds no password.
  std::shared_ptr<void> headers_;
  std::shared_ptr<void> handle_;
};

}  // namespace cairn
