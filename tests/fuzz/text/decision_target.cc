#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/decisions/decision_encoder.h"
#include "cli/calibration_rows.h"
#include "cli/decide/input.h"
#include "fuzz/files/scratch.h"
#include "fuzz/text/text_targets.h"
#include "server/systemone_format.h"

namespace cairn::fuzz {
namespace {

constexpr std::size_t kFuzzedOrders = 2;
constexpr std::string_view kTableQuestion =
    R"({"id": "q", "question": "Q?", "options": [{"id": "y", "description": "Yes"},)"
    R"( {"id": "n", "description": "No"}]})";

void answer_decision_request(std::string_view body) {
  static const DecisionEncoder encoder(byte_tokenizer(), fallback_chat_template(), {},
                                       kFuzzedOrders);
  const Json object = parse_json_object(body);
  const Content state = read_systemone_state(object);
  const SystemOneQuestions asked{JsonFields(object)};
  std::vector<Decision> decisions;
  for (const EncodedQuestion& question : encoder.encode(state, asked.questions())) {
    const std::size_t options = question.label_tokens.size();
    decisions.emplace_back().probabilities.assign(options, 1 / static_cast<double>(options));
  }
  ensure(asked.answers(decisions).size() == decisions.size(), "each question has an answer");
}

void read_decision_rows(const InputFiles& files) {
  const DecideInput input(files);
  try {
    for (const DecideInput::Group& group : input.groups()) {
      input.state(group);
      for (const std::size_t row : group.rows) {
        input.row(row);
      }
    }
  } catch (const Error& error) {
    ensure(false, error.what());  // Rows that were accepted are read back while scoring.
  }
}

// Each row is its own gold row.
void read_labelled_predictions(const std::string& path) {
  spdlog::set_level(spdlog::level::off);
  const Predictions predictions = read_predictions(path);
  common_setup(predictions);
  format_calibrated(predictions, kHighestTemperature);
  label_predictions(path, predictions);
}

}  // namespace

// The first line names the kind of input that follows.
void run_decisions(std::string_view input) {
  const std::string_view kind = input.substr(0, input.find('\n'));
  const std::string_view text = input.substr(std::min(kind.size() + 1, input.size()));
  const auto file = [&] { return put_file(scratch_path("decisions"), text); };
  InputFiles files;
  if (kind == "request") {
    answer_decision_request(text);
  } else if (kind == "rows") {
    files.path = file();
    read_decision_rows(files);
  } else if (kind == "table") {
    files.path = file();
    files.questions_path = put_file(scratch_path("questions"), kTableQuestion);
    read_decision_rows(files);
  } else if (kind == "prompt") {
    const std::vector<std::string> labels = {"A"};
    DecisionPrompt::parse(text).user_turn({"state"}, {{"question"}, {{"option"}}}, labels);
  } else if (kind == "predictions") {
    read_labelled_predictions(file());
  } else {
    format_calibration(read_calibration(file()));
  }
}

}  // namespace cairn::fuzz
