// What a GPU's compiler does to a counted loop: it unrolls it, and folds its addresses into
// offsets. LLVM does so for some ways to write a loop and not for others, so all are priced alike.
#pragma once
#include "code.h"

class CountedLoop {
  enum Kind { Invariant, ConstantStep, VariableStep, Other };
  Code &code;
  int first, end;  // its steps
  map<Ref, Kind> kinds;
  set<Ref> known;  // values that follow from constants alone

  bool is_inside(Ref value) const {
    auto found = code.number.find(value);
    return LLVMIsAInstruction(value) && found->second >= first && found->second < end;
  }
  Kind kind(Ref value) const { return !is_inside(value) ? Invariant : kinds.count(value) ? kinds.at(value) : Other; }

  // Follows a counter from its next value back to itself.
  Kind step(Ref counter, Ref value) const {
    if (value == counter) return ConstantStep;
    int opcode = is_inside(value) ? LLVMGetInstructionOpcode(value) : 0;
    if (opcode != Add && opcode != Sub && opcode != Gep && opcode != BitCast) return Other;
    Kind found = ConstantStep;
    Ref before = nullptr;
    for (Ref input : operands_of(value))
      if (!is_inside(input)) found = LLVMIsConstant(input) ? found : VariableStep;
      else if (exchange(before, input)) return Other;
    return before ? max(found, step(counter, before)) : Other;
  }

  Kind classify(const Op &op, bool is_in_head) const {
    vector<Ref> inputs = operands_of(op.value);
    if (op.code == Phi)
      return is_in_head && inputs.size() == 2 ? step(op.value, inputs[is_inside(inputs[1])]) : Other;
    Kind most = Invariant, least = Other;
    for (Ref input : inputs) most = max(most, kind(input)), least = min(least, kind(input));
    if (op.code == Add || op.code == Sub || op.code == BitCast || (op.code >= Gep && op.code <= SExt)) return most;
    Ref constant = inputs.size() == 2 ? LLVMIsAConstantInt(inputs[1]) : nullptr;
    size_t number = constant ? LLVMConstIntGetZExtValue(constant) : 0;
    bool extends = (op.code == AShr && number == 32) || (op.code == And && number >> 31 == 1);
    if (constant && (extends || op.code == Mul || op.code == Shl || op.code == Or)) return most;
    return (op.code == Mul || op.code == ICmp) && least == Invariant ? max(most, VariableStep) : Other;
  }

 public:
  CountedLoop(Code &code, Block &head, Block &latch) : code(code), first(head.first), end(latch.end) {
    for (int k = first; k < end; k++) {
      Op &op = code.ops[k];
      kinds[op.value] = classify(op, k < head.end);
      vector<Ref> inputs = operands_of(op.value);
      if (all_of(inputs.begin(), inputs.end(), [&](Ref input) {
            return LLVMIsConstant(input) || known.count(input) || (op.code == Phi && is_inside(input));
          }))
        known.insert(op.value);
    }
    Op &branch = code.ops[end - 1];
    Ref test = LLVMGetOperand(branch.value, 0);
    if (LLVMGetNumSuccessors(branch.value) != 2 || !is_inside(test) || kind(test) == Other) return;
    double body = 0;
    bool has_barrier = false;
    for (int k = first; k < end - 1; k++) {
      Op &op = code.ops[k];
      if (kind(op.value) != Other && (op.code != ICmp || op.value == test)) op.price = price(op, test);
      body += op.price.slots + !!op.spaces, has_barrier |= op.name.find("barrier") != string::npos;
    }
    bool is_kept = has_barrier || code.rolled.count(line_of_loop(branch.value));
    double times = is_kept ? 1 : max(1., (known.count(test) ? 96 : 16) / max(body, 1.));
    branch.price = {{}, 3.5 / times, 1 / times, 0, 0, branch.price.latency};
    head.overlapped = &head == &latch ? min(4, int(times)) : 1;
  }

  // A value that moves in even steps takes one addition, or none if it is an address's offset.
  Price price(const Op &op, Ref test) const {
    double slots = 0;
    for (Ref use = LLVMGetFirstUse(op.value); use && op.value != test; use = LLVMGetNextUse(use)) {
      Ref user = LLVMGetUser(use);
      if (!is_inside(user) || user == test || (kind(user) != Other && !LLVMGetICmpPredicate(user))) continue;
      bool is_address = code.ops[code.number.at(user)].spaces && LLVMGetTypeKind(LLVMTypeOf(op.value)) == Pointer;
      slots = !is_address || kind(op.value) == VariableStep ? 1 : slots;
    }
    return {{}, slots, .3 * slots, 0, 0, 2 * slots};
  }
};

inline void price_loops(Code &code) {
  int inner = -1;  // the last block that closes a loop
  for (int last = 0; last < int(code.blocks.size()); last++) {
    Ref branch = code.ops[code.blocks[last].end - 1].value;
    for (unsigned k = 0; k < LLVMGetNumSuccessors(branch); k++)
      if (int head = code.number.at(LLVMGetSuccessor(branch, k)); head <= last && exchange(inner, last) < head)
        CountedLoop(code, code.blocks[head], code.blocks[last]);
  }
}
