#include "weights/convert/chat_settings.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "base/mapped_file.h"
#include "weights/convert/json_value.h"
#include "weights/convert/replacement.h"
#include "weights/placeholder.h"

namespace cairn {
namespace {

constexpr const char* kTemplateKey = "tokenizer.chat_template";

// An editor's byte order mark and CRLF line ends would otherwise end up in every prompt.
std::string read_template_file(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const MappedFile file(path);
  reject_placeholder(file);
  std::string_view text = text_of(file);
  if (text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  return with_replaced(text, "\r\n", "\n");
}

void add_named_templates(const JsonValue& templates, Metadata& metadata) {
  constexpr std::string_view kKeyCharacters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::vector<std::string> names;
  for (const JsonValue& entry : templates.elements()) {
    std::string name = entry["name"].text();
    for (char& character : name) {
      character = kKeyCharacters.find(character) == std::string_view::npos ? '_' : character;
    }
    if (name == "default") {
      metadata.set_text(kTemplateKey, entry["template"].text());
    } else {
      metadata.set_text(kTemplateKey + ("." + name), entry["template"].text());
      names.push_back(std::move(name));
    }
  }
  if (!names.empty()) {
    metadata.set_texts("tokenizer.chat_templates", std::move(names));
  }
}

// As in transformers, a file of its own wins over the tokenizer's settings.
void add_templates(const std::filesystem::path& folder, Metadata& metadata) {
  std::error_code ignored;
  if (const auto path = folder / "chat_template.jinja"; std::filesystem::exists(path, ignored)) {
    metadata.set_text(kTemplateKey, read_template_file(path));
    return;
  }
  const JsonValue templates =
      JsonValue::read_if_present(folder / "tokenizer_config.json")["chat_template"].or_else(
          JsonValue::read_if_present(folder / "chat_template.json")["chat_template"]);
  if (templates.is_text()) {
    metadata.set_text(kTemplateKey, templates.text());
  } else {
    add_named_templates(templates, metadata);
  }
}

void add_sampling(const JsonValue& generation, Metadata& metadata) {
  if (const JsonValue top_k = generation["top_k"]; top_k.is_count()) {
    metadata.set("general.sampling.top_k",
                 {GGUF_TYPE_INT32, static_cast<std::int64_t>(top_k.count())});
  }
  for (const auto& [name, key] : {std::pair("temperature", "general.sampling.temp"),
                                  std::pair("top_p", "general.sampling.top_p"),
                                  std::pair("min_p", "general.sampling.min_p")}) {
    if (const JsonValue value = generation[name]; value.present()) {
      metadata.set_real(key, value.real());
    }
  }
}

}  // namespace

void add_chat_settings(const std::filesystem::path& folder, Metadata& metadata) {
  add_templates(folder, metadata);
  add_sampling(JsonValue::read_if_present(folder / "generation_config.json"), metadata);
}

}  // namespace cairn
