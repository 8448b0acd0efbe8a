#include <spdlog/spdlog.h>

#include <chrono>
#include <cstdio>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "base/signals.h"
#include "base/terminal.h"
#include "cli/cache_summary.h"
#include "cli/commands.h"
#include "cli/draft_flags.h"
#include "cli/generation_flags.h"
#include "cli/loaded_model.h"
#include "cli/prefix_flags.h"
#include "cli/text_file.h"
#include "server/cache_miss.h"
#include "server/reasoning_fields.h"
#include "text/printable.h"
#include "text/utf8.h"

namespace cairn {
namespace {

struct ChatCommandOptions {
  std::optional<std::string> prompt;
  std::optional<std::string> system_prompt;
  bool show_timings = false;
  ModelOptions model;
  DraftSettings drafts;
  GenerationOptions generation;
};

void add_chat_flags(Flags& flags, ChatCommandOptions& options) {
  flags.group("Chat");
  flags.add({"-p,--prompt", "Answer this message and exit"}, "TEXT",
            [&](const std::string& text) { options.prompt = text; });
  flags.add({"-f,--file", "The same, from a file"}, "PATH",
            [&](const std::string& path) { options.prompt = read_value_file(path); });
  flags.add({"-sys,--system-prompt", "A system message"}, "TEXT",
            [&](const std::string& text) { options.system_prompt = text; });
  flags.add({"-sysf,--system-prompt-file", "The same, from a file"}, "PATH",
            [&](const std::string& path) { options.system_prompt = read_value_file(path); });
  flags.add_switch({"--show-timings", "Log token counts and speeds after each answer"},
                   options.show_timings);
  flags.add_switch({"-cnv,--conversation,-st,--single-turn,--simple-io,--no-display-prompt", ""},
                   [](const std::string& /*value*/) {});
}

// A conversation whose answers go to standard output as they come.
class TerminalChat {
 public:
  TerminalChat(const ChatCommandOptions& options, LoadedModel& model)
      : options_(&options),
        model_(&model),
        prompter_(options.generation.chat, model.file.metadata(), model.tokenizer),
        defaults_(options.generation.defaults(model.file.metadata(), model.tokenizer)) {
    clear();
  }

  void clear() {
    messages_.clear();
    if (options_->system_prompt) {
      messages_.push_back({Role::kSystem, {{repair_utf8(*options_->system_prompt)}}});
    }
  }

  // When this throws, the conversation is as it was.
  void answer(const std::string& text) {
    std::vector<Message> messages = messages_;
    messages.push_back({Role::kUser, {{repair_utf8(text)}}});
    PreparedChat chat = prompter_.prepare({messages});
    messages.push_back({Role::kAssistant, {{print_answer(std::move(chat))}}});
    messages_ = std::move(messages);
  }

 private:
  std::string print_answer(PreparedChat chat) const {
    Request request = defaults_;
    follow_chat_output(prompter_, chat, request);
    ChatPrompt& prompt = chat.prompt;
    request.prompt = std::move(prompt.tokens);
    request.cache.hints = std::move(prompt.hints);
    StopSignal interrupt({Signal::kInterrupt});
    Generation generation = model_->engine.submit(std::move(request));
    std::string text;
    Answer part;
    while (!part.stop && !interrupt.take()) {
      part = generation.take(Await::kNextPart, std::chrono::milliseconds(50)).value_or(Answer());
      text += part.text;
      // A file or a pipe gets the answer as the model wrote it.
      fmt::print("{}", is_terminal(stdout) ? printable_prose(part.text) : part.text);
      std::fflush(stdout);
    }
    fmt::print("\n");
    std::fflush(stdout);
    if (part.stop == StopReason::kContextFull) {
      spdlog::warn("the answer was cut at the end of the context; raise -c");
    }
    if (part.stop == StopReason::kLoop) {
      spdlog::warn("the answer was cut because it went round in a loop");
    }
    if (part.stop && options_->show_timings) {
      log_timings(part.timings, prompt.messages);
    }
    return text;
  }

  const ChatCommandOptions* options_;
  LoadedModel* model_;
  ChatPrompter prompter_;
  Request defaults_;
  std::vector<Message> messages_;
};

// A line, joined with the next while it ends in a backslash.
std::optional<std::string> read_message() {
  std::optional<std::string> message;
  for (std::string line; std::getline(std::cin, line);) {
    line.erase(0, line.starts_with("\xEF\xBB\xBF") ? 3 : 0);
    line.resize(line.size() - (line.ends_with('\r') ? 1 : 0));
    message = message.value_or("") + line;
    if (!line.ends_with('\\')) {
      break;
    }
    message->back() = '\n';
  }
  return message;
}

void converse(TerminalChat& conversation) {
  const bool at_terminal = is_terminal(stdin);
  if (at_terminal) {
    fmt::print(stderr, "Ctrl-C stops an answer, /clear starts over, and /exit or Ctrl-D leaves.\n");
  }
  while (true) {
    std::fputs(at_terminal ? "\n> " : "", stderr);
    const std::optional<std::string> message = read_message();
    if (!message || message == "/exit") {
      return;
    }
    try {
      if (message == "/clear") {
        conversation.clear();
      } else if (message->find_first_not_of(" \t\n") != std::string::npos) {
        conversation.answer(*message);
      }
    } catch (const Error& error) {
      // A person can try again; a script must not go on as if it had been answered.
      if (!at_terminal) {
        throw;
      }
      const bool is_full = error.code() == ErrorCode::kContextOverflow;
      fmt::print(stderr, "error: {}{}\n", printable_error(error.what()),
                 is_full ? " /clear starts over." : "");
    }
  }
}

}  // namespace

void run_chat(Arguments arguments) {
  ChatCommandOptions options;
  Flags flags("chat", "Talk to a model in the terminal.",
              {"cairn chat", "cairn chat -m model.gguf -sys 'Answer in French.'",
               "cairn chat -hf Qwen/Qwen3-0.6B -p 'What is a cairn?' -n 100 --reasoning off"});
  add_chat_flags(flags, options);
  add_model_flags(flags, options.model);
  add_draft_flags(flags, options.drafts, options.model);
  add_prefix_flags(flags, options.model.prefix, options.generation);
  add_generation_flags(flags, options.generation);
  if (!flags.parse(arguments)) {
    return;
  }

  LoadedModel model(options.model, options.drafts);
  if (options.model.cache_given) {
    log_cache(model.program, model.cache_layout());
  }
  TerminalChat conversation(options, model);
  if (options.prompt) {
    conversation.answer(*options.prompt);
  } else {
    converse(conversation);
  }
}

}  // namespace cairn
