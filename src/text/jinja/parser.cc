#include "text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "text/jinja/expression_parser.h"

namespace cairn::jinja {
namespace {

using Kind = Statement::Kind;

class Parser {
 public:
  Parser(std::span<const Lexeme> lexemes, int& line) : input_(lexemes, line), line_(line) {}

  // Reads up to the end, or into a tag that starts with one of `endings`.
  Block statements(std::initializer_list<std::string_view> endings) {
    const Descent descent(nesting_, kMaxNesting);
    Block block;
    while (input_.peek().kind != Lexeme::Kind::kEnd) {
      const Lexeme& first = input_.next();
      if (first.kind == Lexeme::Kind::kTagBegin &&
          std::ranges::any_of(endings, [&](std::string_view word) { return input_.at(word); })) {
        break;
      }
      Statement& statement = block.emplace_back();
      statement.line = first.line;
      if (first.kind == Lexeme::Kind::kText) {
        statement.value = input_.literal(Value::string(MarkedText::from_template(first.text)));
        continue;
      }
      if (first.kind == Lexeme::Kind::kOutputBegin) {
        statement.value = input_.tuple_of(&ExpressionParser::expression);
      } else {
        read_tag(statement);
      }
      close();
    }
    return block;
  }

 private:
  void close() {
    if (input_.peek().kind != Lexeme::Kind::kClose) {
      input_.reject_here("the end of the tag");
    }
    input_.next();
  }

  // Ends the opening tag and reads up to one of `endings`, whose last is the closing tag's name.
  Block body(std::initializer_list<std::string_view> endings) {
    const int opening_line = line_;
    input_.accept(":");
    close();
    Block block = statements(endings);
    if (input_.peek().kind == Lexeme::Kind::kEnd) {
      line_ = opening_line;
      reject("this tag has no '{}'", *std::rbegin(endings));
    }
    return block;
  }

  Block body_until(std::string_view ending) {
    Block block = body({ending});
    input_.next();
    return block;
  }

  void read_tag(Statement& statement) {
    const std::string tag = input_.expect_name().str();
    if (tag == "if") {
      read_if(statement);
    } else if (tag == "for") {
      read_for(statement);
    } else if (tag == "set") {
      read_set(statement);
    } else if (tag == "macro") {
      statement.kind = Kind::kMacro;
      statement.target = input_.node(Expression::Kind::kVariable, {}, input_.expect_name());
      read_parameters(statement);
      read_macro_body(statement, "endmacro");
    } else if (tag == "call") {
      read_call(statement);
    } else if (tag == "filter") {
      statement.kind = Kind::kBlock;
      statement.value = more_filters(input_.filter(input_.node(Expression::Kind::kCaptured)));
      statement.body = body_until("endfilter");
    } else if (tag == "with" || tag == "generation") {
      // Hugging Face's generation tag only marks the assistant's text for training.
      read_with(statement, "end" + tag);
    } else if (tag == "break" || tag == "continue") {
      if (!in_loop_) {
        reject("'{}' is outside a loop", tag);
      }
      statement.kind = tag == "break" ? Kind::kBreak : Kind::kContinue;
    } else {
      reject("the tag '{}' is unknown or out of place", tag.substr(0, 40));
    }
  }

  void read_if(Statement& statement) {
    statement.kind = Kind::kIf;
    do {
      Statement& branch = statement.body.emplace_back();
      branch.kind = Kind::kBranch;
      branch.condition = input_.tuple_of(&ExpressionParser::expression);
      branch.body = body({"elif", "else", "endif"});
    } while (input_.accept("elif"));
    if (input_.next().text == "else") {
      statement.otherwise = body_until("endif");
    }
  }

  void read_for(Statement& statement) {
    statement.kind = Kind::kFor;
    statement.target = input_.tuple_of(&ExpressionParser::target);
    input_.expect("in");
    statement.value = input_.tuple_of(&ExpressionParser::disjunction);
    if (input_.accept("if")) {
      statement.condition = input_.expression();
    }
    if (input_.accept("recursive")) {
      reject("recursive loops are not supported; use a macro");
    }
    const bool was_in_loop = std::exchange(in_loop_, true);
    statement.body = body({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (input_.next().text == "else") {
      statement.otherwise = body_until("endfor");
    }
  }

  Expression more_filters(Expression subject) {
    while (input_.accept("|")) {
      subject = input_.filter(std::move(subject));
    }
    return subject;
  }

  void read_set(Statement& statement) {
    statement.target = input_.tuple_of(&ExpressionParser::target);
    if (input_.accept("=")) {
      statement.kind = Kind::kSet;
      statement.value = input_.tuple_of(&ExpressionParser::expression);
      return;
    }
    statement.kind = Kind::kBlock;
    statement.value = more_filters(input_.node(Expression::Kind::kCaptured));
    statement.body = body_until("endset");
  }

  void read_with(Statement& statement, std::string_view ending) {
    std::vector<Expression> targets;
    std::vector<Expression> values;
    while (input_.peek().kind != Lexeme::Kind::kClose) {
      if (!targets.empty()) {
        input_.expect(",");
      }
      targets.push_back(input_.target());
      input_.expect("=");
      values.push_back(input_.expression());
    }
    statement.kind = Kind::kWith;
    statement.target = input_.node(Expression::Kind::kTuple, std::move(targets));
    statement.value = input_.node(Expression::Kind::kTuple, std::move(values));
    statement.body = body_until(ending);
  }

  void read_call(Statement& statement) {
    statement.kind = Kind::kCallBlock;
    if (input_.at("(")) {
      read_parameters(statement);
    }
    statement.value = input_.expression();
    if (statement.value.kind != Expression::Kind::kCall) {
      reject("'call' needs a call of a macro");
    }
    read_macro_body(statement, "endcall");
  }

  void read_parameters(Statement& statement) {
    input_.expect("(");
    while (!input_.accept(")")) {
      if (!statement.parameters.empty()) {
        input_.expect(",");
      }
      Value name = input_.expect_name();
      std::vector<Expression> fallback;
      fallback.push_back(input_.accept("=") ? input_.expression()
                                            : input_.literal(Value::undefined(name)));
      statement.parameters.push_back(
          input_.node(Expression::Kind::kKeyword, std::move(fallback), std::move(name)));
    }
  }

  void read_macro_body(Statement& statement, std::string_view ending) {
    const Lexeme* first = &input_.peek();
    const bool was_in_loop = std::exchange(in_loop_, false);
    statement.body = body_until(ending);
    in_loop_ = was_in_loop;
    statement.takes_extra_arguments = std::any_of(first, &input_.peek(), [](const Lexeme& word) {
      return word.kind == Lexeme::Kind::kName && (word.text == "varargs" || word.text == "kwargs");
    });
  }

  ExpressionParser input_;
  int& line_;
  int nesting_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source, int& line) {
  const std::vector<Lexeme> lexemes = lex(source, line);
  return Parser(lexemes, line).statements({});
}

}  // namespace cairn::jinja
