#include "fuzz/files/checkpoint_bundle.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "fuzz/files/scratch.h"

namespace cairn::fuzz {
namespace {

constexpr std::string_view kFileMark = "\n==> ";
// "tag" is the quantisation to convert to.
constexpr std::array kBundledNames = {"tag",
                                      "config.json",
                                      "generation_config.json",
                                      "tokenizer.json",
                                      "tokenizer_config.json",
                                      "chat_template.jinja",
                                      "chat_template.json",
                                      "model.safetensors",
                                      "model.safetensors.index.json",
                                      "shard.safetensors"};

std::string spell_out_safetensors(std::string_view shorthand) {
  constexpr std::size_t kDataBytes = 64 * std::size_t{1024};
  constexpr char kSmallNumbers = 0x3C;  // In any float type.
  const std::string_view header = shorthand.substr(0, shorthand.find('\n'));
  const std::uint64_t length = header.size();
  std::string data(shorthand.substr(std::min(header.size() + 1, shorthand.size())));
  data.resize(kDataBytes, kSmallNumbers);
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(header) + data;
}

}  // namespace

Bundle split_bundle(std::string_view text) {
  Bundle bundle;
  while (text.starts_with(kFileMark)) {
    text.remove_prefix(kFileMark.size());
    const std::string_view part = text.substr(0, text.find(kFileMark));
    const std::string_view name = part.substr(0, part.find('\n'));
    if (name.size() < part.size() && std::ranges::count(kBundledNames, name) > 0) {
      bundle[std::string(name)] = part.substr(name.size() + 1);
    }
    text.remove_prefix(part.size());
  }
  return bundle;
}

std::string join_bundle(const Bundle& bundle) {
  std::string text;
  for (const auto& [name, contents] : bundle) {
    text += fmt::format("{}{}\n{}", kFileMark, name, contents);
  }
  return text;
}

void unpack_bundle(const Bundle& bundle, const std::filesystem::path& folder) {
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  for (const auto& [name, contents] : bundle) {
    const bool is_shorthand = name.ends_with(".safetensors") && contents.starts_with('{');
    put_file(folder / name, is_shorthand ? spell_out_safetensors(contents) : contents);
  }
}

}  // namespace cairn::fuzz
