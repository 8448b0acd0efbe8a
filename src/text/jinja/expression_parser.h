#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace cairn::jinja {

// A cursor over lexemes that reads expressions with Jinja2's precedence. It keeps `line` at the
// lexeme that it has reached, for error messages.
class ExpressionParser {
 public:
  ExpressionParser(std::span<const Lexeme> lexemes, int& line) : lexemes_(lexemes), line_(line) {}

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& next();
  // `word` is a name or a symbol.
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  Value expect_name();
  [[noreturn]] void reject_here(std::string_view expected);

  Expression expression();
  // An expression that leaves a following `if` alone.
  Expression disjunction();
  // One `item`, or a tuple of several with commas between them.
  Expression tuple_of(Expression (ExpressionParser::*item)());
  // What can be assigned: a variable, a namespace's attribute or a tuple of targets.
  Expression target();
  // One filter's name and arguments.
  Expression filter(Expression subject);

  Expression node(Expression::Kind kind, std::vector<Expression> operands = {}, Value value = {});
  Expression literal(Value value);

 private:
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(int level);
  Expression unary(bool with_filters);
  Expression primary();
  Expression number();
  Expression collection(Expression::Kind kind, std::string_view closing);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression test(Expression subject);
  void read_arguments(std::vector<Expression>& operands);

  std::span<const Lexeme> lexemes_;
  std::size_t position_ = 0;
  int& line_;
  int nesting_ = 0;
};

}  // namespace cairn::jinja
