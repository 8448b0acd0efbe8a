#pragma once

#include <ctime>
#include <memory>
#include <string>
#include <vector>

#include "chat/chat_prompter.h"
#include "engine/engine.h"
#include "program/program.h"
#include "server/live_completions.h"
#include "server/reasoning_format.h"
#include "server/request_metrics.h"
#include "server/reuse_log.h"
#include "server/route.h"
#include "text/tokenizer.h"
#include "weights/model_file.h"

namespace cairn {

struct Offload;

// The model that the routes serve. Every connection's thread shares it, and it must outlive them.
struct Service {
  const ModelFile& file;
  const Program& program;
  const Tokenizer& tokenizer;
  const ChatPrompter& chat;
  Engine& engine;
  const Offload& offload;
  std::string model_name;
  Request defaults;  // For the fields that a request leaves out.
  ReasoningFormat reasoning_format = ReasoningFormat::kSeparate;
  std::time_t started = std::time(nullptr);
  std::shared_ptr<LiveCompletions> live = std::make_shared<LiveCompletions>();
  std::shared_ptr<RequestMetrics> metrics = std::make_shared<RequestMetrics>();
  std::shared_ptr<ReuseLog> reuse = std::make_shared<ReuseLog>();
};

inline constexpr const char* kBuildName = "cairn-" CAIRN_VERSION;

// OpenAI's Completions, Chat Completions and Models, and llama-server's own routes.
void add_openai_routes(const Service& service, std::vector<Route>& routes);
void add_llama_routes(const Service& service, std::vector<Route>& routes);

}  // namespace cairn
