#include "weights/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>

#include "base/ascii.h"
#include "base/error.h"
#include "weights/hub/curl_calls.h"
#include "weights/hub/listed_file.h"

namespace cairn {
namespace {

constexpr int kMaxRedirects = 10;
constexpr long kConnectSeconds = 15;
constexpr long kBufferBytes = 1 << 18;

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// `reference` may be relative to `base`, or empty.
Owned<CURLU> parse_url(const std::string& base, const std::string& reference = "") {
  Owned<CURLU> url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, base.c_str(), 0) != CURLUE_OK ||
      (!reference.empty() &&
       curl_url_set(url.get(), CURLUPART_URL, reference.c_str(), 0) != CURLUE_OK)) {
    fail(ErrorCode::kNetwork, "an address of the hub is malformed; check HF_ENDPOINT");
  }
  return url;
}

// The address in `<address>; rel="next"`, among other links.
std::string next_link(std::string_view links) {
  for (std::size_t open = links.find('<'); open != std::string_view::npos;) {
    const std::size_t close = links.find('>', open);
    if (close == std::string_view::npos) {
      break;
    }
    const std::size_t following = links.find('<', close);
    std::string parameters = lower_case(links.substr(close, following - close));
    std::erase_if(parameters, [](char c) { return c == '"' || c == ' '; });
    if (parameters.find(";rel=next") != std::string::npos) {
      return std::string(links.substr(open + 1, close - open - 1));
    }
    open = following;
  }
  return "";
}

// The seconds until a limit that is used up is renewed, from a RateLimit header such as
// `"api";r=0;t=55`. Every answer has one, so a limit with requests left explains nothing.
long seconds_to_renewal(std::string limits) {
  std::erase(limits, ' ');
  constexpr std::string_view kUsedUp = ";r=0;t=";
  const std::size_t at = limits.find(kUsedUp);
  if (at == std::string::npos) {
    return 0;
  }
  constexpr long kYear = 365L * 24 * 3600;
  const long seconds = std::strtol(limits.c_str() + at + kUsedUp.size(), nullptr, 10);
  return std::clamp(seconds, 0L, kYear) + 1;  // The count may have been rounded down.
}

// One request to one address.
class Transfer {
 public:
  Transfer(const HubSettings& settings, const std::string& url, std::size_t first_byte,
           const BodyReceiver& receive)
      : url_(url), receive_(receive) {
    if (!handle_) {
      throw std::bad_alloc();
    }
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "cairn/" CAIRN_VERSION);
    // Ranges count the file's own bytes. libcurl still decodes what a proxy compresses anyway.
    set(CURLOPT_ACCEPT_ENCODING, "identity");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, settings.stall_seconds);
    set(CURLOPT_BUFFERSIZE, kBufferBytes);
    set(CURLOPT_ERRORBUFFER, error_text_.data());
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_body);
    set(CURLOPT_WRITEDATA, this);
    if (!settings.certificate_file.empty()) {
      set(CURLOPT_CAINFO, settings.certificate_file.c_str());
    }
    if (!settings.certificate_folder.empty()) {
      set(CURLOPT_CAPATH, settings.certificate_folder.c_str());
    }
    if (!settings.token.empty() && origin_of(url) == origin_of(settings.endpoint)) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
    }
    if (first_byte > 0) {
      set(CURLOPT_RANGE, fmt::format("{}-", first_byte).c_str());
    }
  }

  HttpResponse run() {
    const CURLcode result = curl_easy_perform(handle_.get());
    if (thrown_) {
      std::rethrow_exception(thrown_);
    }
    HttpResponse response;
    response.status = status();
    if (result != CURLE_OK && response.status < 300) {
      describe_failure(result, response);
    }
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &seconds);
    response.retry_after = static_cast<long>(seconds);
    if (response.status == 429) {
      response.retry_after =
          std::max(response.retry_after, seconds_to_renewal(header("RateLimit")));
    }
    response.warning = header("X-HF-Warning");
    response.error_code = header("X-Error-Code");
    response.error_message = header("X-Error-Message");
    if (const std::string next = next_link(header("Link")); !next.empty()) {
      response.next_page = url_part(parse_url(url_, next).get(), CURLUPART_URL);
    }
    return response;
  }

  // Empty unless the answer was a redirect.
  std::string redirect() const {
    const char* target = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &target);
    return target != nullptr ? target : "";
  }

 private:
  template <class Setting>
  void set(CURLoption option, Setting setting) {
    set_curl_option(handle_.get(), option, setting);
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // Every header of that name, joined by commas.
  std::string header(const char* name) const {
    std::string values;
    curl_header* found = nullptr;
    for (std::size_t index = 0;
         curl_easy_header(handle_.get(), name, index, CURLH_HEADER, -1, &found) == CURLHE_OK;
         ++index) {
      values += index == 0 ? "" : ",";
      values += found->value;
    }
    return values;
  }

  void describe_failure(CURLcode result, HttpResponse& response) const {
    response.failure = error_text_[0] != '\0' ? error_text_.data() : curl_easy_strerror(result);
    curl_off_t connected_after = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_APPCONNECT_TIME_T, &connected_after);
    if (!url_.starts_with("https:")) {
      curl_easy_getinfo(handle_.get(), CURLINFO_CONNECT_TIME_T, &connected_after);
    }
    const bool distrusted =
        result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    response.reached = connected_after > 0 && !distrusted;
    response.failure += distrusted ? "; point CURL_CA_BUNDLE or SSL_CERT_FILE at the certificates "
                                     "to trust"
                                   : "; check the network and try again";
  }

  static std::size_t on_body(char* data, std::size_t, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    // The body of an error or a redirect is of no use, and might never end.
    if (transfer.status() != 200 && transfer.status() != 206) {
      transfer.discarded_ += size;
      return transfer.discarded_ > kBufferBytes ? CURL_WRITEFUNC_ERROR : size;
    }
    try {
      transfer.deliver({data, size});
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
    return size;
  }

  void deliver(std::string_view bytes) {
    if (offset_ == 0 && status() == 206) {
      // Such as "bytes 100-199/200".
      const std::string range = header("Content-Range");
      offset_ = std::strtoull(range.substr(range.find(' ') + 1).c_str(), nullptr, 10);
    }
    receive_(offset_, bytes);
    offset_ += bytes.size();
  }

  std::array<char, CURL_ERROR_SIZE> error_text_{};  // Outlives the handle, as libcurl requires.
  Owned<CURL> handle_{curl_easy_init(), curl_easy_cleanup};
  const std::string& url_;
  const BodyReceiver& receive_;
  std::size_t offset_ = 0;
  std::size_t discarded_ = 0;
  std::exception_ptr thrown_;
};

}  // namespace

HttpResponse http_get(const HubSettings& settings, std::string url, std::size_t first_byte,
                      const BodyReceiver& receive) {
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    if (settings.endpoint.starts_with("https:") && !origin_of(url).starts_with("https:")) {
      fail(ErrorCode::kNetwork, "the hub points to {}, which is not encrypted; check HF_ENDPOINT",
           origin_of(url));
    }
    std::string target;
    {
      Transfer transfer(settings, url, first_byte, receive);
      HttpResponse response = transfer.run();
      target = transfer.redirect();
      if (target.empty()) {
        return response;
      }
    }
    url = std::move(target);
  }
  fail(ErrorCode::kNetwork, "{} redirects more than {} times; check HF_ENDPOINT",
       origin_of(settings.endpoint), kMaxRedirects);
}

std::string encode_url_path(std::string_view path) {
  std::string encoded;
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = (byte < 0x80 && std::isalnum(byte) != 0) ||
                       std::string_view("/-._~").find(c) != std::string_view::npos;
    encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

std::string origin_of(const std::string& url) {
  const Owned<CURLU> parsed = parse_url(url);
  return lower_case(fmt::format("{}://{}:{}", url_part(parsed.get(), CURLUPART_SCHEME),
                                url_part(parsed.get(), CURLUPART_HOST),
                                url_part(parsed.get(), CURLUPART_PORT)));
}

}  // namespace cairn
