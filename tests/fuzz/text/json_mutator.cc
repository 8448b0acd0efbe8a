// Most changes of bytes break JSON, and so never get past its parser. These keep it whole.

#include <nlohmann/json.hpp>

#include <map>
#include <random>

#include "chat/chat_json.h"
#include "fuzz/text/text_targets.h"
#include "server/json_fields.h"

namespace cairn::fuzz {
namespace {

constexpr std::string_view kOddValues = R"([null, true, false, 0, 1, -1, 2, 0.5, -0.0, 256,
    2147483648, 4294967295, 9223372036854775807, -9223372036854775808, 18446744073709551615,
    1e308, -1e308, 5e-324, "", " ", "\n", "\u0000", "é😀", "#", "a/~b", "<think>", "</think>",
    "<|im_end|>", "<tool_call>", "<|\"|>", [], {}, [[]], [null], {"": {}}])";

struct JsonPlace {
  std::size_t begin = 0;
  std::size_t length = 0;
  Json object;  // Null if there is none.
};

JsonPlace object_from(std::string_view text, std::size_t from) {
  const std::size_t begin = std::min(text.find('{', from), text.size());
  const std::string_view rest = text.substr(begin);
  const std::string_view line = rest.substr(0, rest.find('\n'));
  Json whole = parse_json_or_null(rest);
  return whole.is_null() ? JsonPlace{begin, line.size(), parse_json_or_null(line)}
                         : JsonPlace{begin, rest.size(), std::move(whole)};
}

struct JsonMember {
  std::string key;  // Empty for an item of a list.
  Json* value;
};

void list_members(const std::string& key, Json& value, std::vector<JsonMember>& members) {
  members.push_back({key, &value});
  for (auto part = value.begin(); value.is_structured() && part != value.end(); ++part) {
    list_members(value.is_object() ? part.key() : "", *part, members);
  }
}

// Every value in the seeds, with its key.
struct Donors {
  explicit Donors(const std::vector<std::string>& seeds) {
    for (const std::string& seed : seeds) {
      documents.push_back(object_from(seed, 0).object);
    }
    list_members("", documents, members);
  }

  Json documents = Json::array();
  std::vector<JsonMember> members;
};

void change_value(const JsonMember& member, const Donors& donors, std::mt19937& random) {
  static const Json odd_values = parse_json_or_null(kOddValues);
  Json& value = *member.value;
  const auto draw = [&] { return donors.members[random() % donors.members.size()]; };
  JsonMember donor = draw();
  const std::size_t kind = random() % 8;
  if (kind == 0) {
    value = odd_values[random() % odd_values.size()];
  } else if (kind == 1) {
    value = *donor.value;
  } else if (kind == 2 && value.is_structured() && !value.empty()) {
    value.erase(std::next(value.begin(), static_cast<int>(random() % value.size())));
  } else if (kind > 3 && value.is_object()) {
    value[donor.key] = *donor.value;
  } else if (kind > 3 && value.is_array() && !value.empty()) {
    const Json item = kind == 4 ? *donor.value : value[random() % value.size()];
    value.insert(value.begin() + static_cast<int>(random() % value.size()), item);
  } else {
    // A value that has the same key elsewhere is likely to make sense here.
    for (std::size_t tries = 0; tries < donors.members.size() && donor.key != member.key; ++tries) {
      donor = draw();
    }
    value = *donor.value;
  }
}

}  // namespace

std::string mutate_json(std::string_view input, std::uint32_t seed,
                        const std::vector<std::string>& seeds) {
  static std::map<const void*, Donors> donors;
  std::mt19937 random(seed);
  JsonPlace place = object_from(input, 0);
  if (place.begin + place.length < input.size()) {
    place = object_from(input, input.rfind('\n', random() % input.size()) + 1);
  }
  if (place.object.is_null()) {
    return "";
  }
  std::vector<JsonMember> members;
  list_members("", place.object, members);
  change_value(members[random() % members.size()], donors.try_emplace(&seeds, seeds).first->second,
               random);
  return std::string(input).replace(place.begin, place.length, json_text(place.object));
}

}  // namespace cairn::fuzz
