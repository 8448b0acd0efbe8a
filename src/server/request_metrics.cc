#include "server/request_metrics.h"

#include <algorithm>

#include "engine/request.h"

namespace cairn {

void Histogram::add(Seconds value, std::size_t times) {
  for (std::size_t index = 0; index < kBounds.size(); ++index) {
    at_most[index] += value.count() <= kBounds[index] ? times : 0;
  }
  count += times;
  sum += value.count() * static_cast<double>(times);
}

void RequestMetrics::record_answer(const Timings& timings) {
  const std::scoped_lock lock(mutex_);
  totals_.generated_tokens += timings.generated_tokens;
  totals_.longest_sequence =
      std::max(totals_.longest_sequence, timings.prompt_tokens + timings.generated_tokens);
  if (const std::size_t gaps = timings.decode_steps(); gaps > 0) {
    totals_.between_tokens.add(timings.generation_time / gaps, gaps);
  }
}

void RequestMetrics::record(const Timings& timings, const Latencies& latencies) {
  record_answer(timings);
  const std::scoped_lock lock(mutex_);
  totals_.computed_prompt_tokens += timings.computed_prompt_tokens();
  totals_.cached_tokens += timings.cached_tokens;
  totals_.prompt_time += timings.prompt_time;
  if (latencies.queue) {
    totals_.queue.add(*latencies.queue);
  }
  totals_.whole.add(latencies.whole);
  if (timings.generated_tokens > 0) {
    totals_.first_token.add(latencies.preparation + latencies.queue.value_or(Seconds()) +
                            timings.prompt_time);
  }
}

RequestTotals RequestMetrics::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

}  // namespace cairn
