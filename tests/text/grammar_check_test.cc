#include "text/grammar_check.h"

#include <gtest/gtest.h>

#include <string>

#include "base/error.h"

namespace cairn {
namespace {

std::string complaint(const std::string& grammar) {
  try {
    check_grammar(grammar);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(GrammarCheck, RefusesARepetitionWhoseBoundsAreSwapped) {
  for (const char* bounds : {"{3,1}", "{ 3 , 1 }", "{3, # why\n 1}"}) {
    EXPECT_EQ(complaint(std::string("root ::= x\nx ::= (\"a\"") + bounds + ")"),
              "the grammar's rule 'x' repeats {3,1} times; put the smaller number first");
  }
}

TEST(GrammarCheck, RefusesRepetitionsTooLargeToWriteOut) {
  EXPECT_EQ(complaint("root ::= \"" + std::string(9000, 'a') + "\"{1999}"),
            "the grammar's rule 'root' repeats too much; use * or +");
}

TEST(GrammarCheck, FindsLeftRecursionBehindWhateverMayBeEmpty) {
  for (const char* space : {"\" \"*", "[ ]?", "\"\"", ".{0,2}", "(\"a\" | )", "b+\nb ::= \"b\"?"}) {
    EXPECT_EQ(complaint(std::string("root ::= \"1\" | (space root) \"+\"\nspace ::= ") + space),
              "the grammar's rule 'root' can begin with itself; rewrite it without left recursion")
        << space;
  }
}

TEST(GrammarCheck, PassesSoundGrammars) {
  EXPECT_EQ(complaint(R"gbnf(# root ::= root "a"{3,1}
root ::= space "[" (root ("," root)*)? "]" | "\"{3,1}" [\]{3,1}]{1,3} | !<[5]> root | . root
space ::= " "{0,} "\n"{2})gbnf"),
            "");
}

}  // namespace
}  // namespace cairn
