// Reads PTX that ptxas has accepted. What the interpreter does not know is refused, not skipped.
#include <algorithm>
#include <cctype>
#include <set>

#include "machine.hpp"

namespace ptx {
namespace {

class Tokens {
 public:
  explicit Tokens(const std::string& text) : text_(text) { next(); }

  [[nodiscard]] const std::string& peek() const { return token_; }
  [[nodiscard]] int line() const { return line_; }

  std::string take() {
    if (token_.empty()) throw Error("the text ends too early");
    std::string token = std::move(token_);
    next();
    return token;
  }
  bool take(std::string_view wanted) {
    if (token_ != wanted) return false;
    next();
    return true;
  }
  void expect(const std::string& wanted) {
    if (!take(wanted)) throw Error("unknown: '" + token_ + "' in place of '" + wanted + "'");
  }
  void skip_past(std::string_view end) {
    while (!take(end)) take();
  }

  // An integer, or the bits of a real number.
  Bits number() {
    if (take("-")) return 0 - number();
    const std::string token = take();
    const bool is_real = token.size() > 2 && token[0] == '0' && token.find_first_of("fFdD") == 1;
    char* end = nullptr;
    const Bits value = std::strtoull(token.c_str() + (is_real ? 2 : 0), &end, is_real ? 16 : 0);
    if (*end != '\0' && std::string_view(end) != "U") throw Error("unknown: '" + token + "'");
    return value;
  }

 private:
  [[nodiscard]] bool looks_at(std::string_view text) const {
    return text_.compare(at_, text.size(), text) == 0;
  }

  void next() {
    while (at_ < text_.size() && (text_[at_] <= ' ' || looks_at("//"))) {
      line_ += text_[at_] == '\n' ? 1 : 0;
      at_ = text_[at_] == '/' ? std::min(text_.find('\n', at_), text_.size()) : at_ + 1;
    }
    const std::size_t first = at_;
    while (at_ < text_.size()) {
      if (std::isalnum(text_[at_]) != 0 || std::string_view("_$%.").find(text_[at_]) < 4) {
        ++at_;
      } else if (looks_at("::")) {
        at_ += 2;
      } else {
        break;
      }
    }
    if (at_ == first && at_ < text_.size())
      at_ = text_[at_] == '"' ? std::min(text_.find('"', at_ + 1), text_.size() - 1) + 1 : at_ + 1;
    token_.assign(text_, first, at_ - first);
  }

  const std::string& text_;
  std::size_t at_ = 0;
  int line_ = 1;
  std::string token_;
};

Type type_named(const std::string& name) {
  if (name == "pred") return {'b', 1};
  for (const int bits : {8, 16, 32, 64}) {
    if (name.find_first_of("busf") == 0 && name.substr(1) == std::to_string(bits))
      return {name[0], bits};
  }
  throw Error("unknown: the type '" + name + "'");
}

std::optional<Space> space_named(const std::string& name) {
  if (name == ".global" || name == ".const") return Space::global;
  if (name == ".shared") return Space::shared;
  if (name == ".local") return Space::local;
  return std::nullopt;
}

// [.align N] TYPE [.ptr SPACE .align N] NAME [[N]] [= {N, ...}]
Variable read_variable(Tokens& tokens, Space space, Parameter* parameter = nullptr) {
  Variable variable;
  variable.space = space;
  if (tokens.take(".align")) variable.alignment = tokens.number();
  const std::size_t size = type_named(tokens.take().substr(1)).bits / 8;
  variable.alignment = std::max(variable.alignment, size);
  if (parameter != nullptr && tokens.take(".ptr")) {
    parameter->points_to = space_named(tokens.take()).value_or(Space::global);
    if (tokens.take(".align")) parameter->alignment = tokens.number();
  }
  variable.name = tokens.take();
  variable.bytes = size;
  if (tokens.take("[")) {
    variable.bytes *= tokens.number();
    tokens.expect("]");
  }
  if (tokens.take("=")) {
    tokens.take("{");
    do {
      const Bits value = tokens.number();
      for (std::size_t byte = 0; byte < size; ++byte)
        variable.initial.push_back(static_cast<std::byte>(value >> 8 * byte));
    } while (tokens.take(","));
    tokens.take("}");
  }
  if (variable.initial.size() > variable.bytes) throw Error(variable.name + " has too many values");
  return variable;
}

class KernelReader {
 public:
  KernelReader(Tokens& tokens, const std::map<std::string, Layouts>& layouts)
      : tokens_(tokens), layouts_(layouts) {
    for (Slot axis = 0; axis < 3; ++axis) {
      const std::string suffix{'.', "xyz"[axis]};
      slots_["%tid" + suffix] = thread_id + axis;
      slots_["%ntid" + suffix] = block_size + axis;
      slots_["%ctaid" + suffix] = block_id + axis;
      slots_["%nctaid" + suffix] = grid_size + axis;
    }
    for (Slot index = 0; index < 9; ++index)
      slots_["%envreg" + std::to_string(index)] = first_block + index;
    slots_["%laneid"] = lane_id;
  }

  Kernel read(const std::string& name, const std::vector<Variable>& of_module) {
    Kernel kernel;
    code_.name = name;
    tokens_.expect("(");
    while (tokens_.take(".param")) {
      Parameter& parameter = kernel.parameters.emplace_back();
      declare(read_variable(tokens_, Space::parameter, &parameter));
      parameter.bytes = code_.variables.back().bytes;
      tokens_.take(",");
    }
    tokens_.expect(")");
    for (const Variable& variable : of_module) declare(variable);
    while (!tokens_.take("{")) {
      if (tokens_.take() != ".reqntid") continue;
      for (std::size_t& size : kernel.required_block) {
        size = tokens_.number();
        tokens_.take(",");
      }
    }
    read_body();
    kernel.code = std::make_shared<Code>(std::move(code_));
    return kernel;
  }

 private:
  void declare(const Variable& variable) {
    slots_[variable.name] =
        slot_of(start_of(code_.variables.size(), variable.space, variable.alignment));
    code_.variables.push_back(variable);
  }

  Slot slot_of(Bits constant) {
    const auto [entry, is_new] = code_.constants.try_emplace(constant, code_.slots);
    if (is_new) ++code_.slots;
    return entry->second;
  }

  Slot slot_of(const std::string& name) {
    if (const auto known = slots_.find(name); known != slots_.end()) return known->second;
    if (!registers_.contains(name) &&
        !registers_.contains(name.substr(0, name.find_last_not_of("0123456789") + 1) + '<')) {
      throw Error("unknown: the name '" + name + "'");
    }
    return slots_[name] = code_.slots++;
  }

  // The registers of inner scopes are short-lived, so those of one name can be one.
  void read_body() {
    for (int depth = 1; depth > 0;) {
      if (tokens_.take("{")) {
        ++depth;
      } else if (tokens_.take("}")) {
        --depth;
      } else if (tokens_.take(".pragma")) {
        tokens_.skip_past(";");
      } else if (tokens_.take(".reg")) {
        tokens_.take();
        do {
          const std::string name = tokens_.take();
          registers_.insert(tokens_.peek() == "<" ? name + '<' : name);
        } while (tokens_.take(","));
        tokens_.skip_past(";");
      } else if (const std::optional<Space> space = space_named(tokens_.peek())) {
        tokens_.take();
        declare(read_variable(tokens_, *space));
        tokens_.expect(";");
      } else {
        read_statement();
      }
    }
    code_.instructions.emplace_back().flow = Flow::exit;
    for (const auto& [index, label] : branches_) {
      if (!labels_.contains(label)) throw Error("unknown: the label '" + label + "'");
      code_.instructions[index].target = labels_[label];
    }
  }

  void read_statement() {
    Instruction instruction;
    instruction.line = tokens_.line();
    if (tokens_.take("@")) {
      instruction.negated = tokens_.take("!");
      instruction.guard = slot_of(tokens_.take());
    }
    const std::string opcode = tokens_.take();
    if (tokens_.take(":")) {
      if (!labels_.emplace(opcode, code_.instructions.size()).second)
        throw Error("unknown: a second label '" + opcode + "'");
      return;
    }
    if (opcode == "bra" || opcode == "bra.uni") {
      instruction.flow = Flow::branch;
      branches_[code_.instructions.size()] = tokens_.take();
    } else if (opcode == "ret" || opcode == "exit") {
      instruction.flow = Flow::exit;
    } else if (opcode == "bar.sync" || opcode == "barrier.sync") {
      instruction.flow = Flow::barrier;
      tokens_.expect("0");
    } else {
      read_action(opcode, instruction);
    }
    tokens_.expect(";");
    code_.instructions.push_back(std::move(instruction));
  }

  void read_action(const std::string& opcode, Instruction& instruction) {
    Statement statement{opcode, opcode.substr(0, opcode.find('.')), {}, {}};
    for (std::size_t dot = opcode.find('.'); dot != std::string::npos;) {
      const std::size_t first = dot + 1;
      dot = opcode.find('.', first);
      statement.modifiers.push_back(opcode.substr(first, dot - first));
    }
    while (tokens_.peek() != ";") {
      statement.operands.push_back(read_operand());
      tokens_.take(",");
    }
    Action& action = instruction.action;
    action = matrix_action(statement, layouts_);
    if (action) instruction.flow = Flow::whole_warp;
    if (!action) action = memory_action(statement, code_);
    if (!action) action = arithmetic_action(statement);
    if (!action || !statement.modifiers.empty()) throw Error("unknown: the instruction " + opcode);
  }

  Operand read_operand() {
    Operand operand;
    const bool is_address = tokens_.take("[");
    const bool is_vector = tokens_.take("{");
    do {
      if (tokens_.peek() == "-" || std::isdigit(tokens_.peek()[0]) != 0) {
        operand.constant = tokens_.number();
        operand.slots.push_back(slot_of(*operand.constant));
      } else {
        operand.slots.push_back(slot_of(tokens_.take()));
      }
    } while (is_vector && tokens_.take(","));
    if (is_vector) tokens_.expect("}");
    if (is_address && tokens_.take("+")) operand.offset = tokens_.number();
    if (is_address) tokens_.expect("]");
    return operand;
  }

  Tokens& tokens_;
  const std::map<std::string, Layouts>& layouts_;
  Code code_;
  std::set<std::string> registers_{"_"};  // "%r<" stands for %r0, %r1 and so on
  std::map<std::string, Slot> slots_;
  std::map<std::string, std::size_t> labels_;
  std::map<std::size_t, std::string> branches_;
};

}  // namespace

bool Statement::take(std::string_view modifier) { return std::erase(modifiers, modifier) > 0; }

std::string_view Statement::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (take(choice)) return choice;
  }
  return {};
}

Type Statement::take_type() {
  if (modifiers.empty()) throw Error("unknown: the instruction " + opcode);
  const Type type = type_named(modifiers.back());
  modifiers.pop_back();
  return type;
}

Slot Statement::slot(std::size_t operand) const {
  if (operand >= operands.size() || operands[operand].slots.size() != 1)
    throw Error("unknown: these operands of " + opcode);
  return operands[operand].slots[0];
}

Bits Statement::constant(std::size_t operand) const {
  if (operand >= operands.size() || !operands[operand].constant)
    throw Error("unknown: these operands of " + opcode);
  return *operands[operand].constant;
}

std::map<std::string, Kernel> parse(const std::string& text,
                                    const std::map<std::string, Layouts>& layouts) {
  Tokens tokens(text);
  std::map<std::string, Kernel> kernels;
  std::vector<Variable> variables;
  try {
    // Nothing but the compiler's notes follows the first of those.
    while (!tokens.peek().empty() && tokens.peek() != ".metadata_section") {
      const std::string directive = tokens.take();
      if (directive == ".version" || directive == ".address_size" || directive == ".target") {
        do tokens.take();
        while (tokens.take(","));
      } else if (directive == ".entry") {
        const std::string name = tokens.take();
        kernels[name] = KernelReader(tokens, layouts).read(name, variables);
      } else if (const std::optional<Space> space = space_named(directive)) {
        variables.push_back(read_variable(tokens, *space));
        tokens.expect(";");
      } else if (directive != ".visible") {
        throw Error("unknown: the directive " + directive);
      }
    }
  } catch (const Error& error) {
    throw Error(std::string(error.what()) + " (near line " + std::to_string(tokens.line()) + ')');
  }
  return kernels;
}

}  // namespace ptx
