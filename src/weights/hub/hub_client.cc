#include "weights/hub/hub_client.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "weights/convert/json_value.h"
#include "weights/hub/partial_file.h"

namespace cairn {
namespace {

constexpr int kMaxRetries = 4;
constexpr long kLongestWaitSeconds = 301;  // The hub counts requests in windows of five minutes.
constexpr int kMaxPages = 1000;
constexpr std::size_t kMaxListingBytes = std::size_t{64} << 20;

void read_listing(std::string_view page, std::vector<ListedFile>& files, PullObserver& observer) {
  const JsonValue entries = JsonValue::parse(page, "the listing");
  if (!entries.is_list()) {
    entries.reject("a list");
  }
  for (const JsonValue& entry : entries.elements()) {
    if (entry["type"].text() != "file") {
      continue;
    }
    const JsonValue stored = entry["lfs"].or_else(entry);
    ListedFile file = {entry["path"].text(), stored["size"].count(),
                       lower_case(stored["oid"].text(""))};
    if (is_plain_path(file.path)) {
      files.push_back(std::move(file));
    } else {
      observer.notice(fmt::format("ignoring the unsafe file name {:?}", file.path.substr(0, 200)));
    }
  }
}

}  // namespace

HubClient::HubClient(HubSettings settings, std::string repository, PullObserver& observer)
    : settings_(std::move(settings)), repository_(std::move(repository)), observer_(observer) {}

std::vector<ListedFile> HubClient::list_files() {
  std::vector<ListedFile> files;
  std::string url = fmt::format("{}/api/models/{}/tree/main?recursive=true&expand=false",
                                settings_.endpoint, repository_);
  std::size_t bytes = 0;
  for (int pages = 0, failures = 0; !url.empty();) {
    std::string page;
    const auto check_length = [&] {
      if (bytes > kMaxListingBytes || pages >= kMaxPages) {
        fail(ErrorCode::kNetwork, "the listing of {} does not end; check HF_ENDPOINT", repository_);
      }
    };
    check_length();
    HttpResponse response = get(url, 0, [&](std::size_t /*offset*/, std::string_view piece) {
      bytes += piece.size();
      check_length();
      page += piece;
    });
    if (!response.ok()) {
      response.reached = response.reached || pages > 0;
      back_off(response, ++failures, repository_);
      continue;
    }
    try {
      read_listing(page, files, observer_);
    } catch (const Error&) {
      fail(ErrorCode::kNetwork,
           "{} did not answer with a list of the files in {}; check HF_ENDPOINT and any proxy",
           origin_of(settings_.endpoint), repository_);
    }
    url = response.next_page;
    failures = 0;
    ++pages;
  }
  return files;
}

void HubClient::download(const ListedFile& file, const std::filesystem::path& destination) {
  PartialFile partial(file, destination);
  const bool resumed = partial.size() > 0;
  fetch_rest(file, partial);
  if (partial.commit()) {
    return;
  }
  if (resumed) {
    observer_.notice(fmt::format("the earlier part of {} was damaged; starting over", file.name()));
    fetch_rest(file, partial);
    if (partial.commit()) {
      return;
    }
  }
  fail(ErrorCode::kNetwork,
       "{} of {} does not match its checksum, so it was discarded; try again, and check any proxy "
       "or mirror",
       file.path, repository_);
}

void HubClient::fetch_rest(const ListedFile& file, PartialFile& partial) {
  const std::string url = fmt::format("{}/{}/resolve/main/{}", settings_.endpoint, repository_,
                                      encode_url_path(file.path));
  const std::string subject = fmt::format("{} of {}", file.path, repository_);
  const std::string task = "Downloading " + file.name();
  const auto receive = [&](std::size_t offset, std::string_view bytes) {
    if (offset != partial.size()) {
      partial.restart();
    }
    if (offset != partial.size() || bytes.size() > file.size - offset) {
      partial.restart();
      fail(ErrorCode::kNetwork,
           "the hub sent other bytes than it listed for {}; try again, and check any proxy or "
           "mirror",
           subject);
    }
    partial.append(bytes);
    observer_.progress(task, partial.size(), file.size);
  };
  std::size_t furthest = partial.size();
  for (int failures = 0; partial.size() < file.size;) {
    HttpResponse response = get(url, partial.size(), receive);
    if (partial.size() > furthest) {
      furthest = partial.size();
      failures = 0;
    } else if (response.status == 416 && partial.size() > 0) {
      partial.restart();
    } else if (partial.size() < file.size) {
      if (response.ok()) {
        response.failure = "the file ends early; try again later";
      }
      // The hub has answered before, so even a lost network may come back.
      response.reached = true;
      back_off(response, ++failures, subject);
    }
  }
}

HttpResponse HubClient::get(const std::string& url, std::size_t first_byte,
                            const BodyReceiver& receive) {
  HttpResponse response = http_get(settings_, url, first_byte, receive);
  // A login expires, and only the hub's own client can renew it.
  if (response.status == 401 && std::exchange(settings_.token_is_saved, false)) {
    observer_.notice("the hub refuses the token of 'hf auth login'; trying without it");
    settings_.token.clear();
    response = http_get(settings_, url, first_byte, receive);
  }
  if (!response.warning.empty() && response.warning != last_warning_) {
    last_warning_ = response.warning;
    observer_.notice(fmt::format("the hub warns: {:?}", response.warning.substr(0, 300)));
  }
  return response;
}

void HubClient::back_off(const HttpResponse& response, int failures, const std::string& subject) {
  const bool may_pass =
      response.failure.empty()
          ? response.status == 408 || response.status == 429 || response.status >= 500
          : response.reached;
  if (!may_pass || failures > kMaxRetries || response.retry_after > kLongestWaitSeconds) {
    fail_with(response, subject);
  }
  // At once, then after 1, 2 and 4 seconds.
  const long seconds = std::max(response.retry_after, (1L << failures) / 4);
  observer_.notice(fmt::format(
      "{}: {}; trying again in {} s", subject,
      response.failure.empty() ? fmt::format("HTTP {}", response.status) : "the transfer broke off",
      seconds));
  std::this_thread::sleep_for(std::chrono::seconds(seconds));
}

void HubClient::fail_with(const HttpResponse& response, const std::string& subject) const {
  std::string message =
      fmt::format("cannot get {} from {}: ", subject, origin_of(settings_.endpoint));
  if (!response.failure.empty()) {
    fail(ErrorCode::kNetwork, "{}{}", message, response.failure);
  }
  message += fmt::format("HTTP {}", response.status);
  if (!response.error_message.empty()) {
    message += fmt::format(" {:?}", response.error_message.substr(0, 300));
  }
  const char* token_remedy = settings_.token.empty() || settings_.token_is_saved
                                 ? "set HF_TOKEN"
                                 : "check that HF_TOKEN is valid and gives access";
  if (response.error_message == "Invalid credentials in Authorization header") {
    fail(ErrorCode::kNotFound, "{}; the token is wrong or has expired, so renew or unset HF_TOKEN",
         message);
  }
  if (response.error_code == "GatedRepo") {
    fail(ErrorCode::kNotFound, "{}; the repository is gated, so accept its terms on the hub and {}",
         message, token_remedy);
  }
  // The hub answers 401 for a repository that does not exist, so as not to reveal private ones.
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    fail(ErrorCode::kNotFound, "{}; check the name, and if the repository is private, {}", message,
         token_remedy);
  }
  fail(ErrorCode::kNetwork, "{}; try again {}", message,
       response.retry_after > 0 ? fmt::format("in {} s", response.retry_after) : "later");
}

}  // namespace cairn
