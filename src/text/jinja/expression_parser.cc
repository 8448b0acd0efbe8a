#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

namespace cairn::jinja {
namespace {

using Kind = Expression::Kind;

struct Infix {
  std::string_view symbol;
  Operator op;
  int level;  // Higher binds tighter.
};

constexpr int kComparisonLevel = 0;
constexpr int kTightestLevel = 4;
constexpr Infix kInfixes[] = {
    {"==", Operator::kEqual, 0},   {"!=", Operator::kNotEqual, 0},
    {"<", Operator::kLess, 0},     {"<=", Operator::kLessOrEqual, 0},
    {">", Operator::kGreater, 0},  {">=", Operator::kGreaterOrEqual, 0},
    {"in", Operator::kIn, 0},      {"+", Operator::kAdd, 1},
    {"-", Operator::kSubtract, 1}, {"~", Operator::kConcatenate, 2},
    {"*", Operator::kMultiply, 3}, {"/", Operator::kDivide, 3},
    {"%", Operator::kModulo, 3},   {"//", Operator::kFloorDivide, 3},
    {"**", Operator::kPower, 4},
};

const Infix* accept_infix(ExpressionParser& parser, int level) {
  for (const Infix& infix : kInfixes) {
    if (infix.level == level && parser.accept(infix.symbol)) {
      return &infix;
    }
  }
  return nullptr;
}

// A braced list would copy whole trees.
template <class... Parts>
std::vector<Expression> operands_of(Parts... parts) {
  std::vector<Expression> operands;
  (operands.push_back(std::move(parts)), ...);
  return operands;
}

Value template_string(std::string text) {
  return Value::string(MarkedText::from_template(std::move(text)));
}

}  // namespace

const Lexeme& ExpressionParser::peek(std::size_t ahead) const {
  return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
  const Lexeme& lexeme = peek();
  line_ = lexeme.line;
  ++position_;
  return lexeme;
}

bool ExpressionParser::at(std::string_view word, std::size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::kName || lexeme.kind == Lexeme::Kind::kSymbol) &&
         lexeme.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) {
    return false;
  }
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) {
    reject_here(fmt::format("'{}'", word));
  }
}

Value ExpressionParser::expect_name() {
  if (peek().kind != Lexeme::Kind::kName) {
    reject_here("a name");
  }
  return template_string(next().text);
}

void ExpressionParser::reject_here(std::string_view expected) {
  reject("expected {}, got {:?}", expected, next().text.substr(0, 40));
}

Expression ExpressionParser::node(Kind kind, std::vector<Expression> operands, Value value) {
  int height = 0;
  for (const Expression& operand : operands) {
    height = std::max(height, operand.height + 1);
  }
  if (height >= kMaxDepth) {
    reject("an expression is nested more than {} levels deep", kMaxDepth);
  }
  return {.kind = kind,
          .line = line_,
          .height = height,
          .value = std::move(value),
          .operands = std::move(operands)};
}

Expression ExpressionParser::literal(Value value) {
  return node(Kind::kLiteral, {}, std::move(value));
}

Expression ExpressionParser::tuple_of(Expression (ExpressionParser::*item)()) {
  Expression first = (this->*item)();
  if (!at(",")) {
    return first;
  }
  std::vector<Expression> items = operands_of(std::move(first));
  while (accept(",") && !at(")") && peek().kind != Lexeme::Kind::kClose) {
    items.push_back((this->*item)());
  }
  return node(Kind::kTuple, std::move(items));
}

Expression ExpressionParser::target() {
  const Descent descent(nesting_, kMaxNesting);
  if (accept("(")) {
    Expression inner = tuple_of(&ExpressionParser::target);
    expect(")");
    return inner;
  }
  Expression variable = node(Kind::kVariable, {}, expect_name());
  if (accept(".")) {
    return node(Kind::kAttribute, operands_of(std::move(variable)), expect_name());
  }
  return variable;
}

Expression ExpressionParser::expression() {
  const Descent descent(nesting_, kMaxNesting);
  Expression value = disjunction();
  while (accept("if")) {
    Expression condition = disjunction();
    Expression alternative = accept("else") ? expression() : Expression();
    value = node(Kind::kConditional,
                 operands_of(std::move(condition), std::move(value), std::move(alternative)));
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (accept("or")) {
    left = node(Kind::kOr, operands_of(std::move(left), conjunction()));
  }
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (accept("and")) {
    left = node(Kind::kAnd, operands_of(std::move(left), negation()));
  }
  return left;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) {
    return comparison();
  }
  const Descent descent(nesting_, kMaxNesting);
  return node(Kind::kNot, operands_of(negation()));
}

Expression ExpressionParser::comparison() {
  std::vector<Expression> chain = operands_of(arithmetic(kComparisonLevel + 1));
  while (true) {
    const bool negated = at("in", 1) && accept("not");
    const Infix* infix = accept_infix(*this, kComparisonLevel);
    if (infix == nullptr) {
      break;
    }
    chain.push_back(node(Kind::kLink, operands_of(arithmetic(kComparisonLevel + 1))));
    chain.back().op = negated ? Operator::kNotIn : infix->op;
  }
  return chain.size() == 1 ? std::move(chain.front()) : node(Kind::kChain, std::move(chain));
}

Expression ExpressionParser::arithmetic(int level) {
  if (level > kTightestLevel) {
    return unary(true);
  }
  Expression left = arithmetic(level + 1);
  while (const Infix* infix = accept_infix(*this, level)) {
    left = node(Kind::kBinary, operands_of(std::move(left), arithmetic(level + 1)));
    left.op = infix->op;
  }
  return left;
}

Expression ExpressionParser::unary(bool with_filters) {
  Expression value;
  if (at("-") || at("+")) {
    const Descent descent(nesting_, kMaxNesting);
    const bool plus = next().text == "+";
    value = node(Kind::kNegate, operands_of(unary(false)));
    if (plus) {
      value = node(Kind::kNegate, operands_of(std::move(value)));
    }
  } else {
    value = postfix(primary());
  }
  while (with_filters && (at("|") || at("is"))) {
    value = next().text == "|" ? filter(std::move(value)) : test(std::move(value));
  }
  return value;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) {
    return literal(Value::boolean(true));
  }
  if (accept("false") || accept("False")) {
    return literal(Value::boolean(false));
  }
  if (accept("none") || accept("None")) {
    return literal(Value::none());
  }
  if (accept("(")) {
    Expression inner = at(")") ? node(Kind::kTuple) : tuple_of(&ExpressionParser::expression);
    expect(")");
    return inner;
  }
  if (accept("[")) {
    return collection(Kind::kList, "]");
  }
  if (accept("{")) {
    return collection(Kind::kDict, "}");
  }
  if (peek().kind == Lexeme::Kind::kName) {
    return node(Kind::kVariable, {}, expect_name());
  }
  if (peek().kind != Lexeme::Kind::kString) {
    return number();
  }
  std::string text;
  while (peek().kind == Lexeme::Kind::kString) {
    text += next().text;
  }
  return literal(template_string(std::move(text)));
}

Expression ExpressionParser::number() {
  const std::string& text = peek().text;
  const auto read = [&](auto& number) {
    return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  };
  if (std::uint64_t whole = 0; peek().kind == Lexeme::Kind::kInteger && read(whole)) {
    next();
    return literal(Value::integer(whole));
  }
  if (double real = 0; peek().kind == Lexeme::Kind::kFloat && read(real)) {
    next();
    return literal(Value::real(real));
  }
  reject_here("an expression");
}

Expression ExpressionParser::collection(Kind kind, std::string_view closing) {
  std::vector<Expression> items;
  while (!at(closing)) {
    items.push_back(expression());
    if (kind == Kind::kDict) {
      expect(":");
      items.push_back(expression());
    }
    if (!accept(",")) {
      break;
    }
  }
  expect(closing);
  return node(kind, std::move(items));
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (accept(".")) {
      const bool is_index = peek().kind == Lexeme::Kind::kInteger;
      std::vector<Expression> operands = operands_of(std::move(object));
      if (is_index) {
        operands.push_back(number());
      }
      object = node(is_index ? Kind::kItem : Kind::kAttribute, std::move(operands),
                    is_index ? Value() : expect_name());
    } else if (accept("[")) {
      object = subscript(std::move(object));
    } else if (at("(")) {
      std::vector<Expression> operands = operands_of(std::move(object));
      read_arguments(operands);
      object = node(Kind::kCall, std::move(operands));
    } else {
      return object;
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  std::vector<Expression> operands = operands_of(std::move(object));
  operands.push_back(at(":") ? literal(Value::none()) : expression());
  const bool is_slice = at(":");
  for (int part = 0; is_slice && part < 2; ++part) {
    const bool given = accept(":") && !at(":") && !at("]");
    operands.push_back(given ? expression() : literal(Value::none()));
  }
  expect("]");
  return node(is_slice ? Kind::kSlice : Kind::kItem, std::move(operands));
}

void ExpressionParser::read_arguments(std::vector<Expression>& operands) {
  expect("(");
  while (!at(")")) {
    if (at("=", 1)) {
      Value name = expect_name();
      next();
      operands.push_back(node(Kind::kKeyword, operands_of(expression()), std::move(name)));
    } else {
      operands.push_back(expression());
    }
    if (!accept(",")) {
      break;
    }
  }
  expect(")");
}

Expression ExpressionParser::filter(Expression subject) {
  Value name = expect_name();
  std::vector<Expression> operands = operands_of(std::move(subject));
  if (at("(")) {
    read_arguments(operands);
  }
  return node(Kind::kFilter, std::move(operands), std::move(name));
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Value name = expect_name();
  std::vector<Expression> operands = operands_of(std::move(subject));
  const bool starts_value = peek().kind == Lexeme::Kind::kSymbol
                                ? at("[") || at("{")
                                : peek().kind != Lexeme::Kind::kClose;
  if (at("(")) {
    read_arguments(operands);
  } else if (starts_value && !at("else") && !at("or") && !at("and")) {
    operands.push_back(postfix(primary()));
  }
  Expression result = node(Kind::kTest, std::move(operands), std::move(name));
  return negated ? node(Kind::kNot, operands_of(std::move(result))) : std::move(result);
}

}  // namespace cairn::jinja
