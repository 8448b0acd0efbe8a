#include "server/systemone_format.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

Content read_content(const Json* value, std::string_view name) {
  if (value != nullptr && (value->is_number() || value->is_boolean())) {
    fail_field(name, "a string, an object or an array", *value);
  }
  return value == nullptr ? Content{} : Content::from_json(*value);
}

// Names often say as much as their descriptions, so the model sees both.
Content named_option(const std::string& name, const Content& description) {
  return {description.text.empty() ? name : name + ": " + description.text};
}

Question read_noul(const JsonFields& fields, Content instructions) {
  const Json* criteria = fields.object("criteria");
  const auto describe = [&](const char* side) {
    return read_content(criteria != nullptr ? JsonFields(*criteria).find(side) : nullptr, side);
  };
  const Content yes = describe("true");
  const Content no = describe("false");
  if (instructions.text.empty() && yes.text.empty() && no.text.empty()) {
    fail(ErrorCode::kInvalidArgument, "it asks nothing; give 'instructions' or 'criteria'");
  }
  return {std::move(instructions), {named_option("Yes", yes), named_option("No", no)}};
}

void check_option_count(const Json& criteria) {
  if (criteria.empty() || criteria.size() > kMostOptions) {
    fail(ErrorCode::kInvalidArgument, "'criteria' has {} entries; send 1 to {}", criteria.size(),
         kMostOptions);
  }
}

Question read_choice(const Json& criteria, Content instructions) {
  if (!criteria.is_object()) {
    fail_field("criteria", "an object of names and descriptions", criteria);
  }
  check_option_count(criteria);
  Question question{std::move(instructions), {}};
  for (const auto& [name, description] : criteria.items()) {
    question.options.push_back(named_option(name, read_content(&description, name)));
  }
  return question;
}

// A level with no description goes by its number.
Json level_of(const Json& criteria, std::size_t level) {
  return criteria[level].is_null() ? Json(std::to_string(level)) : criteria[level];
}

Question read_score(const Json& criteria, Content instructions) {
  if (!criteria.is_array()) {
    fail_field("criteria", "a list of levels, lowest first", criteria);
  }
  check_option_count(criteria);
  Question question{.instructions = std::move(instructions), .options = {}, .is_scale = true};
  for (std::size_t level = 0; level < criteria.size(); ++level) {
    const Json description = level_of(criteria, level);
    question.options.push_back(read_content(&description, fmt::format("criteria[{}]", level)));
  }
  return question;
}

Question read_question(const Json& asked) {
  if (!asked.is_object()) {
    fail(ErrorCode::kInvalidArgument, "it is a JSON {}; send an object", asked.type_name());
  }
  const JsonFields fields(asked);
  const Json& type = fields.required("type");
  Content instructions = read_content(fields.find("instructions"), "instructions");
  if (type == "noul") {
    return read_noul(fields, std::move(instructions));
  }
  if (type == "choice") {
    return read_choice(fields.required("criteria"), std::move(instructions));
  }
  if (type == "score") {
    return read_score(fields.required("criteria"), std::move(instructions));
  }
  fail_field("type", "noul, choice or score", type);
}

// 0 when all options are equally likely, and 1 when one is certain.
double choice_confidence(const Decision& decision) {
  const auto count = static_cast<double>(decision.probabilities.size());
  const double highest = decision.probabilities[decision.choice()];
  return count == 1 ? 1 : std::max(0.0, (count * highest - 1) / (count - 1));
}

// Compares the spread around the likeliest level with that of a uniform guess around the middle.
double score_confidence(const Decision& decision) {
  const auto count = static_cast<double>(decision.probabilities.size());
  const auto mode = static_cast<double>(decision.choice());
  double spread = 0;
  double uniform_spread = 0;
  double level = 0;
  for (const double probability : decision.probabilities) {
    spread += probability * std::abs(level - mode);
    uniform_spread += std::abs(level - (count - 1) / 2) / count;
    ++level;
  }
  return count == 1 ? 1 : std::max(0.0, 1 - spread / uniform_spread);
}

void add_choice(const Json& criteria, const Decision& decision, Json& answer) {
  Json probabilities;
  for (const auto& option : criteria.items()) {
    const std::size_t index = probabilities.size();
    if (index == decision.choice()) {
      answer["choice"] = option.key();
    }
    probabilities[option.key()] = decision.probabilities[index];
  }
  answer["probabilities"] = std::move(probabilities);
  answer["confidence"] = choice_confidence(decision);
}

void add_score(const Json& criteria, const Decision& decision, Json& answer) {
  Json legend;
  Json probabilities;
  double score = 0;
  for (std::size_t level = 0; level < criteria.size(); ++level) {
    legend[std::to_string(level)] = level_of(criteria, level);
    probabilities[std::to_string(level)] = decision.probabilities[level];
    score += static_cast<double>(level) * decision.probabilities[level];
  }
  answer["score"] = score;
  answer["legend"] = std::move(legend);
  answer["probabilities"] = std::move(probabilities);
  answer["confidence"] = score_confidence(decision);
}

Json answer_to(const Json& asked, const Decision& decision) {
  const Json& type = asked.at("type");
  Json answer = {{"type", type}};
  if (type == "noul") {
    answer["noul"] = decision.probabilities.front();
  } else if (type == "choice") {
    add_choice(asked.at("criteria"), decision, answer);
  } else {
    add_score(asked.at("criteria"), decision, answer);
  }
  if (decision.option_mass) {
    answer["option_mass"] = *decision.option_mass;
  }
  return answer;
}

}  // namespace

SystemOneQuestions::SystemOneQuestions(const JsonFields& request)
    : asked_(&request.required("questions")) {
  if (!asked_->is_object()) {
    fail_field("questions", "an object of names and questions", *asked_);
  }
  if (asked_->empty() || asked_->size() > kMostQuestions) {
    fail(ErrorCode::kInvalidArgument, "'questions' has {} entries; send 1 to {} at a time",
         asked_->size(), kMostQuestions);
  }
  for (const auto& [name, asked] : asked_->items()) {
    try {
      questions_.push_back(read_question(asked));
    } catch (const Error& error) {
      fail(error.code(), "question {}: {}", json_string(name), error.what());
    }
  }
}

Json SystemOneQuestions::answers(std::span<const Decision> decisions) const {
  Json all;
  for (const auto& [name, asked] : asked_->items()) {
    all.emplace(name, answer_to(asked, decisions[all.size()]));
  }
  return all;
}

Content read_systemone_state(const Json& request) {
  if (JsonFields(request).find("assets") != nullptr) {
    fail(ErrorCode::kUnsupported, "'assets' asks for images, which Cairn lacks; send text only");
  }
  if (!request.contains("state")) {
    fail(ErrorCode::kInvalidArgument, "'state' is missing; add it to the request");
  }
  return read_content(&request["state"], "state");
}

}  // namespace cairn
