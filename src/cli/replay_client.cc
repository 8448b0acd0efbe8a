#include "cli/replay_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <new>

#include "base/ascii.h"
#include "base/error.h"
#include "base/ip_address.h"
#include "weights/hub/curl_calls.h"
#include "weights/hub/settings.h"

namespace cairn {
namespace {

constexpr long kConnectSeconds = 15;

// libcurl has already normalised numeric addresses.
bool is_this_machine(const std::string& host) {
  if (IpAddress::parse(host)) {
    return host.starts_with("127.") || host == "0.0.0.0";
  }
  return host == "[::1]" || host == "[::]" || host == "localhost" || host.ends_with(".localhost");
}

std::size_t collect(char* data, std::size_t /*one*/, std::size_t size, void* body) {
  try {
    static_cast<std::string*>(body)->append(data, size);
    return size;
  } catch (const std::bad_alloc&) {
    return CURL_WRITEFUNC_ERROR;
  }
}

}  // namespace

ReplayClient::ReplayClient(const std::string& url, const std::string& api_key) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const std::string whole = url.find("://") == std::string::npos ? "http://" + url : url;
  const bool is_valid = curl_url_set(parsed.get(), CURLUPART_URL, whole.c_str(), 0) == CURLUE_OK;
  const std::string scheme = url_part(parsed.get(), CURLUPART_SCHEME);
  if (!is_valid || (scheme != "http" && scheme != "https") ||
      url.find_first_of("?#") != std::string::npos) {
    fail(ErrorCode::kInvalidArgument, "--url must be a base address such as http://127.0.0.1:8080");
  }
  if (std::ranges::any_of(api_key, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
    fail(ErrorCode::kInvalidArgument, "--api-key holds a control character; copy it again");
  }
  const std::string host = lower_case(url_part(parsed.get(), CURLUPART_HOST));
  origin_ = fmt::format("{}://{}:{}", scheme, host, url_part(parsed.get(), CURLUPART_PORT));
  base_ = url_part(parsed.get(), CURLUPART_URL);
  base_.erase(base_.find_last_not_of('/') + 1);
  if (base_.ends_with("/v1") && url_part(parsed.get(), CURLUPART_PATH) != "/") {
    base_.resize(base_.size() - 3);
  }

  // Without the empty Expect, libcurl may wait a second before it sends a large body.
  curl_slist* headers = curl_slist_append(nullptr, "Content-Type: application/json");
  headers_ = std::shared_ptr<curl_slist>(headers, curl_slist_free_all);
  handle_ = std::shared_ptr<CURL>(curl_easy_init(), curl_easy_cleanup);
  if (!headers_ || !handle_ || curl_slist_append(headers, "Expect:") == nullptr) {
    throw std::bad_alloc();
  }
  CURL* handle = handle_.get();
  set_curl_option(handle, CURLOPT_HTTPHEADER, headers);
  set_curl_option(handle, CURLOPT_USERAGENT, "cairn/" CAIRN_VERSION);
  set_curl_option(handle, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set_curl_option(handle, CURLOPT_WRITEFUNCTION, &collect);
  if (is_this_machine(host)) {
    set_curl_option(handle, CURLOPT_PROXY, "");
  }
  if (const std::string certificates = certificate_file(); !certificates.empty()) {
    set_curl_option(handle, CURLOPT_CAINFO, certificates.c_str());
  }
  if (!api_key.empty()) {
    set_curl_option(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set_curl_option(handle, CURLOPT_XOAUTH2_BEARER, api_key.c_str());
  }
}

ServerReply ReplayClient::post(std::string_view route, const std::string& body) {
  ServerReply reply;
  CURL* handle = handle_.get();
  set_curl_option(handle, CURLOPT_URL, fmt::format("{}{}", base_, route).c_str());
  set_curl_option(handle, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  set_curl_option(handle, CURLOPT_POSTFIELDS, body.data());
  set_curl_option(handle, CURLOPT_WRITEDATA, &reply.body);
  const auto start = std::chrono::steady_clock::now();
  if (const CURLcode result = curl_easy_perform(handle); result != CURLE_OK) {
    fail(ErrorCode::kNetwork, "no answer from {} ({}); start the server, or check --url", origin_,
         curl_easy_strerror(result));
  }
  reply.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &reply.status);
  return reply;
}

}  // namespace cairn
