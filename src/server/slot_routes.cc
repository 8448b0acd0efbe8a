// llama-server's /slots: list them, and save, restore or erase one.

#include "server/slot_routes.h"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <thread>
#include <utility>

#include "server/abandonment.h"
#include "server/error_response.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kLongestName = 255;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::size_t slot_of(const RouteRequest& http, std::size_t count) {
  std::size_t slot = 0;
  const char* end = std::to_address(http.argument.end());
  const auto result = std::from_chars(http.argument.data(), end, slot);
  if (result.ec != std::errc() || result.ptr != end || slot >= count) {
    fail(ErrorCode::kInvalidArgument, "Invalid slot ID {:?}; use one from 0 to {}", http.argument,
         count - 1);
  }
  return slot;
}

std::string file_name_of(const RouteRequest& http, const Folder& folder) {
  const Json body = parse_json_object(http.body);
  const std::string name = JsonFields(body).text("filename").value_or("");
  const bool is_plain = std::ranges::none_of(name, [](unsigned char c) {
    return c < ' ' || c == 0x7f ||
           std::string_view(R"(/\:*?"<>|)").find(char(c)) != std::string_view::npos;
  });
  if (name.empty() || name.size() > kLongestName || !is_plain || name.starts_with('.') ||
      name.find("..") != std::string::npos) {
    fail(ErrorCode::kInvalidArgument,
         "Invalid filename {:?}; give 'filename' a plain name with no folder, such as chat.bin",
         name.substr(0, kLongestName));
  }
  if (folder.is_taken(name)) {
    fail(ErrorCode::kInvalidArgument, "Invalid filename {:?}; it is a link or not a file", name);
  }
  return name;
}

void await_idle(Engine& engine, std::size_t slot, const RouteRequest& http) {
  while (engine.slots()[slot].busy) {
    if (http.is_abandoned()) {
      refuse_abandoned();
    }
    std::this_thread::sleep_for(kAbandonmentCheck);
  }
}

RouteResponse save(Engine& engine, std::size_t slot, const SlotFiles& files,
                   const RouteRequest& http) {
  const Folder folder = Folder::existing(files.folder);
  const std::string name = file_name_of(http, folder);
  await_idle(engine, slot, http);
  const Clock::time_point start = Clock::now();
  const SavedSlot saved = engine.save_slot(slot);
  const std::size_t bytes = write_slot_file(folder, name, saved, files.format);
  return {.body = json_text({{"id_slot", slot},
                             {"filename", name},
                             {"n_saved", saved.tokens.size()},
                             {"n_written", bytes},
                             {"timings", {{"save_ms", milliseconds_since(start)}}}})};
}

// Reads the file's tokens and leaves states where the file had them, since a template may take the
// next turn from before the answer.
Request prefill_request(const LoadedSlot& loaded, std::size_t slot) {
  Request request;
  request.prompt = loaded.slot.tokens;
  request.max_tokens = 0;
  request.slot = slot;
  request.cache.salt = loaded.slot.salt;
  StateHints& hints = request.cache.hints;
  for (const auto& [length, role] : loaded.places) {
    if (role == StateRole::kBoundary && !hints.boundary) {
      hints.boundary = length;
    } else if (length < request.prompt.size()) {
      hints.inner.push_back(length);
      hints.turn_end = length;
    }
  }
  return request;
}

RouteResponse restore(Engine& engine, std::size_t slot, const SlotFiles& files,
                      const RouteRequest& http) {
  const Folder folder = Folder::existing(files.folder);
  const std::string name = file_name_of(http, folder);
  if (!folder.facts(name)) {
    fail(ErrorCode::kInvalidArgument, "there is no slot file {:?}; save it first", name);
  }
  await_idle(engine, slot, http);
  const Clock::time_point start = Clock::now();
  LoadedSlot loaded =
      read_slot_file(folder, name, files.format, std::bind_front(&Engine::allocate_state, &engine));
  if (!loaded.shortfall.empty()) {
    spdlog::warn("the slot file {:?} needs a prefill: {}", name, loaded.shortfall);
  }
  const std::size_t tokens = loaded.slot.tokens.size();
  Request prefill = prefill_request(loaded, slot);
  std::size_t prefilled = 0;
  if (engine.restore_slot(slot, std::move(loaded.slot)) < tokens) {
    Generation generation = engine.submit(std::move(prefill));
    std::optional<Answer> answer;
    while (!answer) {
      if (http.is_abandoned()) {
        refuse_abandoned();
      }
      answer = generation.take(Await::kEnd, kAbandonmentCheck);
    }
    prefilled = answer->timings.computed_prompt_tokens();
  }
  return {.body = json_text({{"id_slot", slot},
                             {"filename", name},
                             {"n_restored", tokens},
                             {"n_read", loaded.bytes_read},
                             {"n_prefilled", prefilled},
                             {"timings", {{"restore_ms", milliseconds_since(start)}}}})};
}

RouteResponse erase(Engine& engine, std::size_t slot, const RouteRequest& http) {
  await_idle(engine, slot, http);
  return {.body = json_text({{"id_slot", slot}, {"n_erased", engine.erase_slot(slot)}})};
}

RouteResponse act(Engine& engine, const std::optional<SlotFiles>& files, const RouteRequest& http) {
  if (!files) {
    return error_response(501, "slot actions are off; start the server with --slot-save-path");
  }
  const std::size_t slot = slot_of(http, engine.options().parallel);
  const std::string action = http.query.contains("action") ? http.query.at("action") : "";
  if (action == "save") {
    return save(engine, slot, *files, http);
  }
  if (action == "restore") {
    return restore(engine, slot, *files, http);
  }
  if (action == "erase") {
    return erase(engine, slot, http);
  }
  fail(ErrorCode::kInvalidArgument, "Invalid action {:?}; use ?action=save, restore or erase",
       action);
}

RouteResponse list(Engine& engine, bool listed, const RouteRequest& http) {
  if (!listed) {
    return error_response(501, "/slots is off; start the server with --slots");
  }
  const std::vector<SlotStatus> slots = engine.slots();
  const auto demand = http.query.find("fail_on_no_slot");
  if (demand != http.query.end() && !demand->second.empty() &&
      std::ranges::all_of(slots, &SlotStatus::busy)) {
    return error_response(503, "no slot available");
  }
  Json all = Json::array();
  for (const SlotStatus& slot : slots) {
    all.push_back({{"id", all.size()},
                   {"n_ctx", engine.options().context},
                   {"speculative", engine.options().drafting.most_rows() > 0},
                   {"is_processing", slot.busy},
                   {"n_tokens", slot.tokens}});
  }
  return {.body = json_text(all)};
}

}  // namespace

void add_slot_routes(const Service& service, const SlotOptions& options,
                     std::vector<Route>& routes) {
  const auto engine = std::ref(service.engine);
  routes.push_back({"GET", "/slots", std::bind_front(list, engine, options.listed)});
  routes.push_back({"POST", "/slots/*", std::bind_front(act, engine, options.files)});
}

}  // namespace cairn
