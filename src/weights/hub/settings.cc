#include "weights/hub/settings.h"

#include <algorithm>
#include <cstdlib>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file_status.h"
#include "base/text_file.h"

namespace cairn {
namespace {

constexpr const char* kHub = "https://huggingface.co";

// Empty when it is not set.
std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Tokens are often pasted with a line break.
std::string trimmed(std::string text) {
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

bool fits_in_header(const std::string& token) {
  return std::ranges::none_of(token, [](unsigned char c) { return c <= ' ' || c > '~'; });
}

// Empty when it is not set. As in the hub's own client, it may start with "~".
std::filesystem::path path_variable(const char* name) {
  const std::string path = variable(name);
  return path == "~" || path.starts_with("~/") ? variable("HOME") + path.substr(1) : path;
}

std::filesystem::path login_file() {
  if (std::filesystem::path file = path_variable("HF_TOKEN_PATH"); !file.empty()) {
    return file;
  }
  if (const std::filesystem::path home = path_variable("HF_HOME"); !home.empty()) {
    return home / "token";
  }
  return cache_folder().parent_path() / "huggingface" / "token";
}

// Empty when there is none to use. A damaged login must not stand in the way of public models.
std::string saved_token() {
  const std::string off = lower_case(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
  if (off == "1" || off == "on" || off == "yes" || off == "true") {
    return "";
  }
  try {
    const std::string token = trimmed(read_text_file(login_file().string()));
    return fits_in_header(token) ? token : "";
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

// libcurl's default lies in the environment that built it, which lacks the certificates that an
// administrator added to the system, and may be gone.
std::string certificate_file() {
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (std::string path = variable(name); !path.empty()) {
      return path;
    }
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (may_read(path)) {
      return path;
    }
  }
  return "";
}

HubSettings hub_settings(const std::string& token) {
  HubSettings settings;
  settings.endpoint = trimmed(variable("HF_ENDPOINT"));
  if (settings.endpoint.empty()) {
    settings.endpoint = kHub;
  }
  settings.endpoint.erase(settings.endpoint.find_last_not_of('/') + 1);
  if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
    fail(ErrorCode::kInvalidArgument, "HF_ENDPOINT must start with https:// or http://");
  }
  settings.token = trimmed(token.empty() ? variable("HF_TOKEN") : token);
  if (settings.token.empty()) {
    settings.token = trimmed(variable("HUGGING_FACE_HUB_TOKEN"));
  }
  // Nobody chose to give the saved login to a mirror on another machine.
  const bool may_get_login =
      settings.endpoint == kHub || settings.endpoint.starts_with("http://127.0.0.1:");
  if (settings.token.empty() && may_get_login) {
    settings.token = saved_token();
    settings.token_is_saved = !settings.token.empty();
  }
  if (!fits_in_header(settings.token)) {
    fail(ErrorCode::kInvalidArgument,
         "the Hugging Face token holds a blank or an unusual character; copy it again");
  }
  settings.certificate_file = certificate_file();
  settings.certificate_folder = variable("SSL_CERT_DIR");
  const long seconds = std::strtol(variable("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);
  if (seconds > 0) {
    settings.stall_seconds = std::min(seconds, 3600L);
  }
  return settings;
}

std::filesystem::path cache_folder() {
  // The XDG specification says to ignore a relative path.
  if (const std::filesystem::path base = variable("XDG_CACHE_HOME"); base.is_absolute()) {
    return base / "cairn";
  }
  const std::filesystem::path home = variable("HOME");
  if (!home.is_absolute()) {
    fail(ErrorCode::kInvalidArgument,
         "there is no place for downloads; set XDG_CACHE_HOME or HOME to an absolute path");
  }
  return home / ".cache" / "cairn";
}

}  // namespace cairn
