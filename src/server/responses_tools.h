#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "server/json_fields.h"

namespace cairn {

// A tool as a client of the Responses API knows it.
struct ClientTool {
  std::string name;
  std::string group = {};  // Its namespace, if it has one.
  bool is_custom = false;  // It takes raw text, not JSON.

  // From the members `name` and `namespace`. Throws kInvalidArgument.
  static ClientTool named_by(const JsonFields& fields);

  // The one name under which the model sees it.
  std::string flat_name() const;

  bool operator==(const ClientTool&) const = default;
};

// Shows a request's tools to the model as plain functions, and finds them again by those names.
class ResponsesTools {
 public:
  // Adds the member `tools`, less the hosted ones. Throws kInvalidArgument.
  void read(const JsonFields& fields, std::vector<ToolDefinition>& definitions);

  // A name that is no tool's comes back as a function's, for the client to refuse.
  ClientTool find(const std::string& flat_name) const;

 private:
  void add(const JsonFields& fields, const std::string& group, const std::string& group_description,
           std::vector<ToolDefinition>& definitions);

  std::map<std::string, ClientTool> tools_;
};

// Whether the client runs tools of this type. OpenAI's own servers run the others.
bool is_client_tool(const Json& tool);

// A custom tool's text as a function's arguments, and back. Arguments that hold no such text are
// given as they are.
std::string custom_arguments(std::string_view input);
std::string custom_input(std::string_view arguments);

}  // namespace cairn
