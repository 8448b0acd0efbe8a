#include "cli/replay_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "cli/table.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

using Count = std::optional<std::size_t>;
using Ratio = std::optional<double>;

Count sum(Count left, Count right) {
  return left && right ? Count(*left + *right) : std::nullopt;
}

Count difference(Count whole, Count part) {
  return whole && part ? Count(*whole - std::min(*whole, *part)) : std::nullopt;
}

Ratio quotient(Count part, Count whole, double scale = 1) {
  if (!part || !whole || *whole == 0) {
    return std::nullopt;
  }
  return scale * static_cast<double>(*part) / static_cast<double>(*whole);
}

struct Totals {
  explicit Totals(std::span<const ReplayedRequest> requests) {
    for (const ReplayedRequest& request : requests) {
      if (!request.usage.error.empty()) {
        ++failed;
        continue;
      }
      prompt = sum(prompt, request.usage.prompt_tokens);
      reused = sum(reused, request.usage.reused_tokens);
      reusable = sum(reusable, request.reusable_tokens);
      seconds += request.seconds;
    }
  }

  Count prefilled() const { return difference(prompt, reused); }
  Count minimum() const { return difference(prompt, reusable); }
  Ratio reuse_percent() const { return quotient(reused, prompt, 100); }
  Ratio ratio() const { return quotient(prefilled(), minimum()); }

  std::size_t failed = 0;
  Count prompt = 0;
  Count reused = 0;
  Count reusable = 0;
  double seconds = 0;
};

std::string cell(Count count) {
  return count ? std::to_string(*count) : "unknown";
}

template <class Number>
std::string json_value(std::optional<Number> number) {
  return number ? fmt::format("{}", *number) : "null";
}

std::string json_value(const std::string& text) {
  return text.empty() ? "null" : json_string(text);
}

}  // namespace

std::string replay_table(std::span<const ReplayedRequest> requests) {
  std::vector<std::vector<std::string>> rows = {
      {"line", "prompt", "reused", "reusable", "seconds", "miss"}};
  for (const ReplayedRequest& request : requests) {
    const PromptUsage& usage = request.usage;
    const std::string line = std::to_string(request.line);
    if (usage.error.empty()) {
      rows.push_back({line, cell(usage.prompt_tokens), cell(usage.reused_tokens),
                      cell(request.reusable_tokens), fmt::format("{:.3f}", request.seconds),
                      usage.miss_reason});
    } else {
      rows.push_back({line, "", "", "", "", "failed"});
    }
  }
  const Totals totals(requests);
  const Ratio percent = totals.reuse_percent();
  const Ratio ratio = totals.ratio();
  return fmt::format(
      "{}\nPrompt tokens  {}\nReused         {}{}\nPrefilled      {}\nMinimum        {}\n"
      "Ratio          {}\nTime           {:.2f} s\n",
      format_table(rows), cell(totals.prompt), cell(totals.reused),
      percent ? fmt::format(" ({:.1f}%)", *percent) : "", cell(totals.prefilled()),
      cell(totals.minimum()), ratio ? fmt::format("{:.3f}", *ratio) : "unknown", totals.seconds);
}

std::string replay_json(std::span<const ReplayedRequest> requests) {
  std::string list;
  for (const ReplayedRequest& request : requests) {
    const PromptUsage& usage = request.usage;
    list += list.empty() ? "\n  " : ",\n  ";
    list += fmt::format(R"({{"line":{},"route":{},"prompt_tokens":{},"reused_tokens":{},)"
                        R"("reusable_tokens":{},"seconds":{:.6f},"miss_reason":{},"error":{}}})",
                        request.line, json_value(request.route), json_value(usage.prompt_tokens),
                        json_value(usage.reused_tokens), json_value(request.reusable_tokens),
                        request.seconds, json_value(usage.miss_reason), json_value(usage.error));
  }
  const Totals totals(requests);
  const std::string summary = fmt::format(
      R"({{"requests":{},"failed":{},"prompt_tokens":{},"reused_tokens":{},)"
      R"("reuse_percent":{},"prefilled_tokens":{},"minimum_tokens":{},"ratio":{},)"
      R"("seconds":{:.6f}}})",
      requests.size(), totals.failed, json_value(totals.prompt), json_value(totals.reused),
      json_value(totals.reuse_percent()), json_value(totals.prefilled()),
      json_value(totals.minimum()), json_value(totals.ratio()), totals.seconds);
  return fmt::format("{{\"requests\":[{}\n],\n\"totals\":{}}}\n", list, summary);
}

}  // namespace cairn
