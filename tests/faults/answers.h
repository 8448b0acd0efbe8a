#pragma once

#include <gtest/gtest.h>

#include <span>
#include <vector>

#include "engine/engine.h"
#include "faults/fault.h"

namespace cairn {

// A request, and what it gets from a cold run alone.
struct Question {
  Request request;
  Answer cold;
};

inline Question with_cold_answer(Engine& engine, const Request& request) {
  Request uncached = request;
  uncached.cache = {.enabled = false};
  Question question = {request, engine.submit(uncached).finish()};
  EXPECT_TRUE(!question.cold.logprobs.empty() || question.cold.scores);
  return question;
}

inline void expect_cold_bits(const Answer& answer, const Question& question) {
  EXPECT_EQ(answer.tokens, question.cold.tokens);
  EXPECT_EQ(answer.logprobs, question.cold.logprobs);
  EXPECT_EQ(answer.scores, question.cold.scores);
}

// What a stream got before it failed.
inline void expect_cold_start(Generation& failed, const Question& question) {
  try {
    const Answer start = failed.take(Await::kNextPart, {}).value();
    Answer cold = question.cold;
    ASSERT_LE(start.tokens.size(), cold.tokens.size());
    cold.tokens.resize(start.tokens.size());
    cold.logprobs.resize(start.tokens.size());
    expect_cold_bits(start, {{}, cold});
  } catch (const std::exception&) {
    SUCCEED() << "it had got nothing";
  }
}

// Sends the questions at once, and again any that fails. Returns how many did.
inline std::size_t ask_together(Engine& engine, std::span<const Question> questions,
                                const Fault& fault) {
  std::vector<Request> requests;
  for (const Question& question : questions) {
    requests.push_back(question.request);
  }
  std::vector<Generation> generations = engine.submit_all(std::move(requests));
  std::vector<const Question*> failed;
  for (std::size_t index = 0; index < questions.size(); ++index) {
    try {
      expect_cold_bits(generations[index].finish(), questions[index]);
    } catch (const std::exception& error) {
      EXPECT_TRUE(fault.has_struck()) << error.what();
      expect_cold_start(generations[index], questions[index]);
      failed.push_back(&questions[index]);
    }
  }
  fault.end_if_struck();
  for (const Question* question : failed) {
    expect_cold_bits(engine.submit(question->request).finish(), *question);
  }
  return failed.size();
}

// An answer is sent within a step, so its request lets go a moment later.
inline EngineStatus status_when_idle(Engine& engine) {
  EngineStatus status = engine.status();
  while (status.running + status.waiting > 0) {
    status = engine.status();
  }
  for (const SlotStatus& slot : engine.slots()) {
    EXPECT_FALSE(slot.busy);
  }
  return status;
}

}  // namespace cairn
