#include "chat/output/argument_types.h"

#include <gtest/gtest.h>

namespace cairn {
namespace {

TEST(ArgumentTypesTest, FollowsTheReferencesThatAGrammarDoes) {
  const auto types = types_of_arguments(R"({
      "$defs": {"Id<T>": {"type": "string"}},
      "properties": {"escaped": {"$ref": "#/$defs/Id%3CT%3E"},
                     "foreign": {"$ref": "x/$defs/Id<T>"}}})");
  EXPECT_FALSE(types.at("escaped").number);
  EXPECT_TRUE(types.at("foreign").number);
}

}  // namespace
}  // namespace cairn
