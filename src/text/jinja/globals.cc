#include <array>
#include <ctime>

#include "base/machine.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

// The limit of Jinja2's sandbox.
constexpr std::size_t kMaxRange = 100'000;
constexpr std::size_t kMaxMessageCharacters = 1000;

Value range(const Arguments& arguments) {
  const bool has_start = arguments.positional.size() > 1;
  const Integer start = has_start ? arguments.positional[0].as_integer() : 0;
  const Integer stop = arguments.required(has_start ? 1 : 0, "stop").as_integer();
  const Integer step = arguments.get(2, "step", Value::integer(1)).as_integer();
  if (step == 0) {
    reject("a range's step cannot be zero");
  }
  const Integer distance = step > 0 ? stop - start : start - stop;
  const Integer count = distance > 0 ? (distance - 1) / (step > 0 ? step : -step) + 1 : 0;
  if (count > kMaxRange) {
    reject("a range has more than {} items", kMaxRange);
  }
  List numbers;
  numbers.reserve(static_cast<std::size_t>(count));
  for (Integer index = 0; index < count; ++index) {
    numbers.push_back(Value::integer(start + index * step));
  }
  return Value::list(std::move(numbers));
}

Value make_dict(const Arguments& arguments) {
  auto dict = std::make_shared<Dict>();
  fill_dict(*dict, arguments);
  return Value::dict(std::move(dict));
}

Value raise_exception(const Arguments& arguments) {
  const Value message = to_string(arguments.required(0, "message"));
  const std::string_view text = message.str();
  // The message may quote the request, and it ends up in logs.
  reject("the template refuses this conversation: {:?}",
         text.substr(0, offset_of_character(text, kMaxMessageCharacters)));
}

Value strftime_now(const Arguments& arguments) {
  const Value format = arguments.required(0, "format");
  const std::tm local = local_time();
  std::array<char, 1024> buffer{};
  spend_on_bytes(buffer.size() + format.str().size());
  const std::size_t size =
      std::strftime(buffer.data(), buffer.size(), format.str().c_str(), &local);
  if (size == 0 && format.truthy()) {
    reject("strftime_now's result is empty or longer than {} bytes", buffer.size() - 1);
  }
  TextBuilder result;
  result.append(std::string_view(buffer.data(), size), format.text().is_template());
  return result.finish();
}

}  // namespace

void fill_dict(Dict& dict, const Arguments& arguments) {
  if (!arguments.positional.empty()) {
    const Value& source = arguments.positional.front();
    const Value pairs =
        source.is(Value::Kind::kDict) ? Value::list(item_pairs(source.entries())) : iterate(source);
    spend(pairs.items().size());
    for (const Value& pair : pairs.items()) {
      if (pair.items().size() != 2) {
        reject("a dict is made of pairs");
      }
      dict.set(pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) {
    dict.set(name, value);
  }
}

void define_globals(Dict& scope) {
  scope.set(Value::plain("range"), Value::function(range));
  scope.set(Value::plain("dict"), Value::function(make_dict));
  scope.set(Value::plain("raise_exception"), Value::function(raise_exception));
  scope.set(Value::plain("strftime_now"), Value::function(strftime_now));
}

}  // namespace cairn::jinja
