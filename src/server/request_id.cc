#include "server/request_id.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <memory>
#include <random>
#include <utility>

#include "text/printable.h"

namespace cairn {
namespace {

constexpr std::size_t kLongestId = 128;

// Code far below the routes logs too, and knows nothing of requests.
thread_local std::string_view thread_label;

class LabelFormatter final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& /*message*/, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    line.append(thread_label);
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<LabelFormatter>();
  }
};

// Messages quote clients, models and file names, so none may end its line or steer a terminal.
class MessageFormatter final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    line.append(printable({message.payload.data(), message.payload.size()}));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<MessageFormatter>();
  }
};

bool is_plain(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') ||
         std::string_view("-_.:/+=").find(letter) != std::string_view::npos;
}

}  // namespace

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string choose_request_id(std::string_view offered) {
  if (!offered.empty() && offered.size() <= kLongestId && std::ranges::all_of(offered, is_plain)) {
    return std::string(offered);
  }
  return random_id("req-");
}

void set_log_pattern(const std::string& pattern) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<LabelFormatter>('*').add_flag<MessageFormatter>('v').set_pattern(pattern);
  spdlog::set_formatter(std::move(formatter));
}

LoggedRequestId::LoggedRequestId(std::string_view id) : label_(fmt::format("[{}] ", id)) {
  thread_label = label_;
}

LoggedRequestId::~LoggedRequestId() {
  thread_label = {};
}

}  // namespace cairn
