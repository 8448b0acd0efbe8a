#include "chat/bounded_json.h"

#include <nlohmann/json.hpp>

#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

// Json finds a key by comparing it with each in turn, so building an object anew, as merging does,
// takes a comparison for each pair of keys. A text gets those of one object of this size.
constexpr std::size_t kMostKeys = 16384;
constexpr std::size_t kMostComparisons = kMostKeys * (kMostKeys - 1) / 2;
constexpr std::size_t kBytesPerComparison = 64;
// Each takes some 50 bytes however short its text, and a message far more.
constexpr std::size_t kMostValues = std::size_t{1} << 21;
// It may name every token, and is only ever read in order.
constexpr std::string_view kUnboundedField = "logit_bias";

class Builder final : public Json::json_sax_t {
 public:
  Builder(std::string_view what, std::size_t deepest) : what_(what), deepest_(deepest) {}

  Json take() { return std::move(result_); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(std::size_t /*size*/) override { return open(false); }
  bool start_object(std::size_t /*size*/) override { return open(true); }

  // A key that comes twice keeps its first place and its last value.
  bool key(string_t& name) override {
    Container& object = open_.back();
    if (open_.size() != 2 || field_ != kUnboundedField) {
      comparisons_ += object.values.size() * (1 + name.size() / kBytesPerComparison);
    }
    if (comparisons_ > kMostComparisons) {
      fail(ErrorCode::kInvalidArgument,
           "{} has too many keys; keep an object to {}, or fewer if others are large too", what_,
           kMostKeys);
    }
    if (open_.size() == 1) {
      field_ = name;
    }
    object.next = object.places.emplace(name, object.values.size()).first->second;
    object.values.resize(object.places.size());
    return true;
  }

  bool end_array() override {
    Json array(std::move(open_.back().values));
    open_.pop_back();
    return add(std::move(array));
  }

  bool end_object() override {
    Container& members = open_.back();
    std::vector<const std::string*> names(members.places.size());
    for (const auto& [name, place] : members.places) {
      names[place] = &name;
    }
    Json object = Json::object();
    auto& list = object.get_ref<Json::object_t&>();
    list.reserve(names.size());
    for (std::size_t place = 0; place < names.size(); ++place) {
      list.emplace_back(*names[place], std::move(members.values[place]));
    }
    open_.pop_back();
    return add(std::move(object));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string cause = error.what();  // It opens with "[json.exception.ID] ".
    throw std::invalid_argument(cause.substr(cause.find(' ') + 1));
  }

 private:
  struct Container {
    bool is_object = false;
    Json::array_t values = {};
    std::map<std::string, std::size_t> places = {};  // Of an object's keys, in `values`.
    std::size_t next = 0;                            // Where its next value goes.
  };

  bool open(bool is_object) {
    if (open_.size() == deepest_) {
      fail(ErrorCode::kInvalidArgument, "{} nests more than {} levels deep; flatten it", what_,
           deepest_);
    }
    open_.push_back({.is_object = is_object});
    return true;
  }

  bool add(Json value) {
    if (++values_ > kMostValues) {
      fail(ErrorCode::kInvalidArgument, "{} has more than {} values; send less", what_,
           kMostValues);
    }
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.is_object) {
      parent.values[parent.next] = std::move(value);
    } else {
      parent.values.push_back(std::move(value));
    }
    return true;
  }

  std::string_view what_;
  std::size_t deepest_;
  std::vector<Container> open_;
  std::string field_;  // The outermost object's latest key.
  std::size_t comparisons_ = 0;
  std::size_t values_ = 0;
  Json result_;
};

}  // namespace

Json parse_bounded_json(std::string_view text, std::string_view what, std::size_t deepest_nesting) {
  Builder builder(what, deepest_nesting);
  Json::sax_parse(text, &builder);
  return builder.take();
}

}  // namespace cairn
