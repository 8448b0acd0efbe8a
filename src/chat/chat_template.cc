#include "chat/chat_template.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/template_variables.h"
#include "text/jinja/template.h"

namespace cairn {
namespace {

// Some templates, such as Gemma 4's, look through all the messages for each of them. The ceiling
// bounds the time for which one request can hold a thread.
constexpr std::size_t kBaseRenderSteps = 50'000'000;
constexpr std::size_t kRenderStepsPerPair = 16;
constexpr std::size_t kMostRenderSteps = 500'000'000;

std::size_t render_steps(std::size_t messages) {
  return std::min(kBaseRenderSteps + kRenderStepsPerPair * messages * messages, kMostRenderSteps);
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token)
    : source_(source),
      bos_token_(std::move(bos_token)),
      eos_token_(std::move(eos_token)),
      template_(std::make_shared<const jinja::Template>(source)) {}

MarkedText ChatTemplate::render(const ChatInput& input) const {
  using jinja::Value;
  jinja::Dict variables;
  variables.set(Value::plain("bos_token"), Value::string(MarkedText::from_template(bos_token_)));
  variables.set(Value::plain("eos_token"), Value::string(MarkedText::from_template(eos_token_)));
  TemplateDialect dialect;
  dialect.knows_developer_role = source_.find("'developer'") != std::string::npos ||
                                 source_.find("\"developer\"") != std::string::npos;
  const bool has_tool_call = set_template_variables(input, dialect, variables);
  const std::size_t most_steps = render_steps(input.messages.size());
  try {
    return template_->render(variables, most_steps);
  } catch (const Error& first_error) {
    if (!has_tool_call) {
      throw;
    }
    // Most templates want a call's arguments as an object, but some join them to a string.
    dialect.arguments_as_text = true;
    set_template_variables(input, dialect, variables);
    try {
      return template_->render(variables, most_steps);
    } catch (const Error&) {
      throw Error(first_error.code(), first_error.what());
    }
  }
}

void append_content_part(MarkedText& content, std::string_view part, Origin origin) {
  content.append(origin.part == 0 ? "" : "\n", false);
  content.append(part, false);
  content.attribute(content.size() - part.size(), origin);
}

std::string_view fallback_chat_template() {
  return "{% for message in messages %}"
         "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
         "{% endfor %}"
         "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
}

}  // namespace cairn
