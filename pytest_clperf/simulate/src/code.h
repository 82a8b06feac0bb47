// A kernel's steps in order, with the price of each, and whether it has to be run.
#pragma once
#include <regex.h>

#include "optimise.h"

struct Price { regex_t pattern; double slots, integer, doubles, special, latency; };
using Place = pair<string, unsigned>;  // file and line

struct Op {
  Ref value, array = nullptr;  // `array` is the variable or argument that it reads or writes
  int code;
  string name;  // of the opcode, or of the function that it calls
  Place place;
  vector<int> inputs;
  Price price{};
  unsigned spaces = 0, width = 16;  // a bit for each address space; bytes that one access can move
  bool needed = false, runs = false, restricted = false, is_image = false;
  bool differs = false, scatters = false;  // between lanes: its result, and its first operand
};
struct Block { int first, end, overlapped = 1; };  // rounds of its loop that run as one

inline bool is_pure(Ref function) {
  return LLVMGetEnumAttributeAtIndex(function, ~0u, attribute("readnone"));
}
inline Place place_of(Ref value) {
  unsigned size = 0;
  const char *file = LLVMGetDebugLocFilename(value, &size);
  return {size ? string(file, size) : "", LLVMGetDebugLocLine(value)};
}

struct Code {
  vector<Op> ops;
  vector<Block> blocks;
  unordered_map<const void *, int> number;  // of each block and each instruction
  set<Ref> indexed;                         // private arrays that cannot stay in registers
  set<unsigned> rolled;                     // the lines of loops that a pragma keeps from unrolling
  set<Ref> divisors;
  map<Ref, int> nests;                      // how many loops lie around each block
  unsigned wanted = 0;                      // address spaces whose data steers the kernel

  Code(Ref kernel, const vector<Price> &prices) {
    Place place = place_of(kernel);
    for (Ref block : in_order(kernel, &nests)) {
      number[block] = blocks.size();
      int first = ops.size();
      for (Ref i = LLVMGetFirstInstruction(block); i; i = LLVMGetNextInstruction(i)) {
        if (LLVMGetDebugLocLine(i)) place = place_of(i);
        number[i] = ops.size();
        ops.push_back(describe(kernel, i, place, prices));
      }
      blocks.push_back({first, int(ops.size())});
    }
    for (Op &op : ops)
      for (int k = 0; k < LLVMGetNumOperands(op.value); k++)
        if (Ref input = LLVMIsAInstruction(LLVMGetOperand(op.value, k)))
          op.inputs.push_back(number[input]);
    for (bool changed = true; exchange(changed, false);)
      for (Op &op : ops) {
        bool differs = op.name == "get_local_id" || op.name == "get_global_id" || starts(op.name, "atom");
        for (int input : op.inputs) differs |= ops[input].differs;
        changed |= exchange(op.differs, differs) != differs;
        if (Ref first = op.spaces ? LLVMIsAInstruction(LLVMGetOperand(op.value, 0)) : nullptr)
          op.scatters = ops[number[first]].differs;
      }
  }

  // The price is that of the first pattern to match, such as `udiv i32 constant >add`: the name,
  // the widest type, what the last operand is, and the only instruction that uses the result.
  Op describe(Ref kernel, Ref i, const Place &place, const vector<Price> &prices) {
    Op op{i, nullptr, LLVMGetInstructionOpcode(i), name_of(i), place, {}};
    int operands = LLVMGetNumOperands(i) - (op.code == Call), elements = 1, bits = 0, real = 0;
    bool touches = op.code == Load || op.code == Store ||
                   (op.code == Call && !is_pure(LLVMGetCalledValue(i)));
    bool varies = false;
    for (int k = -1; k < operands; k++) {
      Ref value = k < 0 ? i : LLVMGetOperand(i, k), type = LLVMTypeOf(value);
      if (k > 0 && !LLVMIsConstant(value)) varies = true;
      if (LLVMGetTypeKind(type) == Vector)
        elements = max<int>(elements, LLVMGetVectorSize(type)), type = LLVMGetElementType(type);
      int kind = LLVMGetTypeKind(type);
      if (kind == Integer) bits = max<int>(bits, LLVMGetIntTypeWidth(type));
      if (kind >= Half && kind <= Double) real = max(real, 8 << kind);
      if (kind == Pointer && touches && k >= 0) {
        unsigned space = LLVMGetPointerAddressSpace(type);
        op.spaces |= 1 << (space == AddrSpaceConstant ? +AddrSpaceGlobal : space);
        Ref array = array_of(value);
        if (!op.array || space == AddrSpacePrivate) op.array = array;
      }
    }
    op.is_image = op.name.find("_image") != string::npos;
    if (op.code == Load || op.code == Store) op.width = min(16u, LLVMGetAlignment(i));
    else if (starts(op.name, "vload") || starts(op.name, "vstore")) op.width = (real ? real : 32) / 8;
    else if (Ref align = op.code == Call ? LLVMGetCallSiteEnumAttribute(i, 1, attribute("align")) : 0)
      op.width = min(16ul, LLVMGetEnumAttributeValue(align));
    for (unsigned k = 0; k < LLVMCountParams(kernel); k++)
      if (LLVMGetParam(kernel, k) == op.array)
        op.restricted = LLVMGetEnumAttributeAtIndex(kernel, k + 1, attribute("noalias"));

    Ref last = operands ? LLVMIsAConstantInt(LLVMGetOperand(i, operands - 1)) : nullptr;
    Ref use = LLVMGetFirstUse(i);
    string text = op.name + (real ? " f" + to_string(real) : " i" + to_string(bits));
    // A divisor's reciprocal is found once, if it is used again or comes from before the loop.
    Ref divisor = op.code >= UDiv && op.code <= SRem ? LLVMGetOperand(i, 1) : nullptr;
    bool is_ready = divisor && (!divisors.insert(divisor).second || is_from_before_loop(divisor, i));
    text += varies ? is_ready ? " repeated" : " variable" : last && __builtin_popcountl(LLVMConstIntGetZExtValue(last)) == 1
                                       ? " power" : " constant";
    text += " >" + (use && !LLVMGetNextUse(use) ? name_of(LLVMGetUser(use)) : "");
    // A comparison that only picks the smaller or the larger of its operands is part of a `min`.
    if (op.code == ICmp && use && !LLVMGetNextUse(use) && LLVMGetInstructionOpcode(LLVMGetUser(use)) == Select) {
      vector<Ref> compared = operands_of(i), picked = operands_of(LLVMGetUser(use));
      if (is_permutation(compared.begin(), compared.end(), picked.begin() + 1)) text = "move";
    }
    op.price = *find_if(prices.begin(), prices.end() - 1,
                        [&](auto &p) { return !regexec(&p.pattern, text.c_str(), 0, nullptr, 0); });
    for (double *each : {&op.price.slots, &op.price.integer, &op.price.doubles, &op.price.special})
      *each *= op.code == Call && op.spaces ? 1 : elements;
    return op;
  }

  bool is_from_before_loop(Ref value, Ref user) const {
    int depth = LLVMIsAInstruction(value) ? nests.at(LLVMGetInstructionParent(value)) : 0;
    return depth < nests.at(LLVMGetInstructionParent(user));
  }

  static string name_of(Ref i) {
    static const char *opcodes[] = {
        "", "ret", "br", "switch", "", "", "", "", "add", "fadd", "sub", "fsub", "mul", "fmul",
        "udiv", "sdiv", "fdiv", "urem", "srem", "frem", "shl", "lshr", "ashr", "and", "or", "xor",
        "alloca", "load", "store", "gep", "trunc", "zext", "sext", "fptoui", "fptosi", "uitofp",
        "sitofp", "fptrunc", "fpext", "cast", "cast", "cast", "icmp", "fcmp", "phi", "", "select"};
    size_t code = LLVMGetInstructionOpcode(i);
    if (code != Call) return code < size(opcodes) ? opcodes[code] : "move";
    if (!LLVMIsAFunction(LLVMGetCalledValue(i))) fail("it has inline assembly");
    char *name = const_cast<char *>(LLVMGetValueName(LLVMGetCalledValue(i)));
    if (!starts(name, "_Z")) return name;
    size_t length = strtoul(name + 2, &name, 10);
    return string(name, length);
  }

  Ref array_of(Ref pointer, bool varies = false, int depth = 0) {
    int code = LLVMGetInstructionOpcode(pointer);
    if (code == Alloca && varies) indexed.insert(pointer);
    bool chooses = code == Phi || code == Select;
    if (!chooses && code != Gep && code != BitCast && !LLVMIsAConstantExpr(pointer))
      return code && code != Alloca ? nullptr : pointer;
    for (int k = 1; k < LLVMGetNumOperands(pointer); k++) varies |= !LLVMIsConstant(LLVMGetOperand(pointer, k));
    if (!chooses) return array_of(LLVMGetOperand(pointer, 0), varies, depth);
    Ref array = nullptr;
    for (int k = code == Select; depth < 4 && k < LLVMGetNumOperands(pointer); k++)
      if (Ref found = array_of(LLVMGetOperand(pointer, k), true, depth + 1)) array = found;
    return array;
  }

  // Only values that decide a branch or an address must be computed. The rest is just counted,
  // and is taken out of the function that Oclgrind runs.
  void slice() {
    for (bool changed = true; exchange(changed, false);)
      for (auto op = ops.rbegin(); op != ops.rend(); op++) {
        if (op->name == "printf" || starts(op->name, "llvm.lifetime") || op->name == "llvm.assume" ||
            starts(op->name, "llvm.experimental"))
          continue;
        bool only_reads = op->code == Load || starts(op->name, "vload") || starts(op->name, "read_");
        op->needed |= op->code < 8 || (!only_reads && op->spaces & wanted);
        op->runs = op->needed || op->spaces || (op->code == Call && !is_pure(LLVMGetCalledValue(op->value)));
        if (op->needed && op->spaces & ~wanted) wanted |= op->spaces, changed = true;
        int data = op->code == Store || starts(op->name, "vstore") ? 0 : starts(op->name, "write_image") ? 2 : -1;
        for (int k = 0; op->runs && k < LLVMGetNumOperands(op->value); k++)
          if (Ref input = LLVMIsAInstruction(LLVMGetOperand(op->value, k)))
            if (op->needed || k != data) changed |= !exchange(ops[number[input]].needed, true);
      }
    for (Op &op : ops) {
      if (op.runs) continue;
      if (LLVMGetFirstUse(op.value)) LLVMReplaceAllUsesWith(op.value, LLVMConstNull(LLVMTypeOf(op.value)));
      LLVMInstructionEraseFromParent(op.value);
    }
  }
};
