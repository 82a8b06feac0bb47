// The optimiser turns common idioms into LLVM's intrinsics, and Oclgrind 21.10 runs few of them.
#pragma once
#include "warps.h"  // for WorkItem.h, which cannot be included twice

// `name` is such as `llvm.sadd.sat.i8`. A result with a flag for overflow has it after the number.
inline void run_intrinsic(WorkItem *item, const llvm::CallInst *call, const string &name, const string &, TypedValue &result, void *) {
  auto operand = [&](int k) { return item->getOperand((llvm::Value *)LLVMGetOperand((Ref)call, k)); };
  auto has = [&](const char *part) { return name.find(part) != string::npos; };
  TypedValue numbers{operand(0).size, operand(0).num, result.data};
  const unsigned bits = 8 * numbers.size;
  const bool is_signed = has("llvm.s") || has("abs");
  const __int128 most = (__int128(1) << (bits - is_signed)) - 1, least = is_signed ? ~most : 0;
  for (unsigned k = 0; k < numbers.num; k++) {
    auto read = [&](int n) { return is_signed ? __int128(operand(n).getSInt(k)) : __int128(operand(n).getUInt(k)); };
    __int128 a = read(0), value = 0;
    if (has("abs")) value = a < 0 ? -a : a;
    else if (has("bitreverse")) for (unsigned bit = 0; bit < bits; bit++) value = value << 1 | (a >> bit & 1);
    else if (has("ctpop")) value = __builtin_popcountl(a);
    else if (has("ctlz")) value = a ? __builtin_clzl(a) - (64 - bits) : bits;
    else if (has("cttz")) value = a ? __builtin_ctzl(a) : bits;
    else if (has("fshl")) value = ((unsigned __int128)a << bits | read(1)) >> (bits - read(2) % bits);
    else if (has("fshr")) value = ((unsigned __int128)a << bits | read(1)) >> read(2) % bits;
    else if (has("min")) value = min(a, read(1));
    else if (has("max")) value = max(a, read(1));
    else if (has("add")) value = a + read(1);
    else if (has("sub")) value = a - read(1);
    else value = (unsigned __int128)a * read(1);
    if (has("overflow")) result.data[numbers.size] = value < least || value > most;
    numbers.setUInt(has("sat") ? clamp(value, least, most) : value, k);
  }
}

inline void add_intrinsics() {
  auto add = [](const string &name, BuiltinFunction run) { workItemPrefixBuiltins.push_front({"llvm." + name, run}); };
  for (auto name : {"abs.", "bitreverse", "ct", "fsh", "smin", "smax", "umin", "umax", "sadd", "uadd", "ssub", "usub", "smul", "umul"})
    add(name, BuiltinFunction(run_intrinsic, nullptr));
  for (auto [name, builtin] : {pair{"copysign", "copysign"}, {"minnum", "fmin"}, {"maxnum", "fmax"}})
    add(name, workItemBuiltins.at(builtin));
}
