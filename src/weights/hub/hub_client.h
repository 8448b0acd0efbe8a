#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "weights/hub/http.h"
#include "weights/hub/listed_file.h"
#include "weights/hub/pull_observer.h"
#include "weights/hub/settings.h"

namespace cairn {

class PartialFile;

// The main branch of one Hugging Face repository. Calls retry what may pass, and then throw
// kNotFound when the hub refuses, kNetwork when it fails, or kIo.
class HubClient {
 public:
  HubClient(HubSettings settings, std::string repository, PullObserver& observer);

  // Leaves out files whose paths are not plain.
  std::vector<ListedFile> list_files();

  // `destination` appears only when complete and checked.
  void download(const ListedFile& file, const std::filesystem::path& destination);

 private:
  HttpResponse get(const std::string& url, std::size_t first_byte, const BodyReceiver& receive);
  void fetch_rest(const ListedFile& file, PartialFile& partial);
  // Waits before the next try after that many `failures` in a row, or throws.
  void back_off(const HttpResponse& response, int failures, const std::string& subject);
  [[noreturn]] void fail_with(const HttpResponse& response, const std::string& subject) const;

  HubSettings settings_;
  std::string repository_;
  PullObserver& observer_;
  std::string last_warning_;
};

}  // namespace cairn
