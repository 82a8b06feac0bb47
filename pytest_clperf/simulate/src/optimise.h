// Leaves a kernel as a GPU's compiler would.
#pragma once
#include <oclgrind/common.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "llvm.h"
using namespace std;
using namespace oclgrind;

[[noreturn]] inline void fail(const string &why) {
  printf("%s", why.c_str());
  fflush(stdout);
  _exit(3);
}

inline unsigned attribute(const string &name) {
  return LLVMGetEnumAttributeKindForName(name.data(), name.size());
}
inline bool starts(const string &text, const char *with) { return text.rfind(with, 0) == 0; }

inline vector<Ref> operands_of(Ref value) {
  vector<Ref> all;
  for (int k = 0; k < LLVMGetNumOperands(value); k++) all.push_back(LLVMGetOperand(value, k));
  return all;
}

// Clang notes on a loop's last branch where the loop starts and ends, and then its pragmas.
inline vector<Ref> notes_on_loop(Ref branch) {
  Ref notes = LLVMGetMetadata(branch, LLVMGetMDKindIDInContext(LLVMGetTypeContext(LLVMTypeOf(branch)), "llvm.loop", 9));
  return notes ? operands_of(notes) : vector<Ref>();
}
inline bool is_location(Ref note) { return note && LLVMGetMetadataKind(LLVMValueAsMetadata(note)) == 5; }
inline unsigned line_of_loop(Ref branch) {
  vector<Ref> notes = notes_on_loop(branch);
  return notes.size() > 1 && is_location(notes[1]) ? LLVMDILocationGetLine(LLVMValueAsMetadata(notes[1])) : 0;
}

// The lines of the loops whose pragma says how far to unroll them.
inline set<unsigned> rolled_loops(Ref module) {
  set<unsigned> lines;
  for (Ref f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f))
    for (Ref block = LLVMGetFirstBasicBlock(f); block; block = LLVMGetNextBasicBlock(block))
      for (Ref note : notes_on_loop(LLVMGetBasicBlockTerminator(block))) {
        unsigned size = 0;
        const char *name = note && !is_location(note) ? LLVMGetMDString(LLVMGetOperand(note, 0), &size) : nullptr;
        string text = name ? string(name, size) : "";
        if (text == "llvm.loop.unroll.disable" || text == "llvm.loop.unroll.count")
          lines.insert(line_of_loop(LLVMGetBasicBlockTerminator(block)));
      }
  return lines;
}

// Each loop's blocks come together, before its exits. Lanes that part then meet again, if the
// warp always runs the earliest block that any lane waits at.
inline vector<Ref> in_order(Ref kernel, map<Ref, int> *nests = nullptr) {
  vector<Ref> order;
  map<Ref, vector<Ref>> before;
  function<void(Ref)> visit = [&](Ref block) {
    Ref end = LLVMGetBasicBlockTerminator(block);
    for (unsigned k = LLVMGetNumSuccessors(end); k--;) {
      Ref next = LLVMGetSuccessor(end, k);
      before[next].push_back(block);
      if (before[next].size() == 1) visit(next);
    }
    order.push_back(block);
  };
  visit(LLVMGetFirstBasicBlock(kernel));
  reverse(order.begin(), order.end());
  map<Ref, size_t> rank;
  map<Ref, vector<size_t>> path;  // the ranks of the loops around a block, then its own
  for (size_t k = 0; k < order.size(); k++) rank[order[k]] = k;
  for (Ref head : order) {
    set<Ref> body{head};
    for (vector<Ref> open = before[head]; !open.empty();) {
      Ref block = open.back();
      open.pop_back();
      if (rank[block] > rank[head] && body.insert(block).second)
        open.insert(open.end(), before[block].begin(), before[block].end());
    }
    bool is_loop = any_of(before[head].begin(), before[head].end(), [&](Ref b) { return rank[b] >= rank[head]; });
    for (Ref block : body) {
      path[block].push_back(rank[head]);
      if (nests) (*nests)[block] += is_loop;
    }
  }
  sort(order.begin(), order.end(), [&](Ref a, Ref b) { return path[a] < path[b]; });
  return order;
}

// LLVM makes integers such as `i3`, which Oclgrind computes wrongly. They are redone in 64 bits.
inline void widen_odd_integers(Ref context, Ref kernel) {
  Ref builder = LLVMCreateBuilderInContext(context), word = LLVMInt64TypeInContext(context);
  map<Ref, Ref> wide;
  auto odd_bits = [](Ref value) {
    unsigned bits = LLVMGetTypeKind(LLVMTypeOf(value)) == Integer ? LLVMGetIntTypeWidth(LLVMTypeOf(value)) : 8;
    return bits == 1 || bits >= 64 || (bits >= 8 && !(bits & (bits - 1))) ? 0 : bits;
  };
  auto operand = [&](Ref i, int k, bool is_signed = false) {
    Ref value = LLVMGetOperand(i, k), spare = LLVMConstInt(word, 64 - odd_bits(value), 0);
    if (!wide.count(value)) return LLVMBuildIntCast2(builder, value, word, is_signed, "");
    value = LLVMBuildBinOp(builder, Shl, wide[value], spare, "");
    return LLVMBuildBinOp(builder, is_signed ? AShr : LShr, value, spare, "");
  };
  vector<Ref> phis;
  for (Ref block : in_order(kernel))
    for (Ref i = LLVMGetFirstInstruction(block), result; i; i = LLVMGetNextInstruction(i)) {
      if (!odd_bits(i) && !(LLVMGetNumOperands(i) && odd_bits(LLVMGetOperand(i, 0)))) continue;
      LLVMPositionBuilderBefore(builder, i);
      int code = LLVMGetInstructionOpcode(i), test = LLVMGetICmpPredicate(i);
      bool is_signed = code == SDiv || code == SRem || code == AShr || code == SExt || test >= 38;
      if (code == Switch) {
        for (int k = 0; k < LLVMGetNumOperands(i); k += 2) LLVMSetOperand(i, k, operand(i, k));
        continue;
      }
      if (code == Phi) result = LLVMBuildPhi(builder, word, ""), phis.push_back(i);
      else if (code == Select) result = LLVMBuildSelect(builder, LLVMGetOperand(i, 0), operand(i, 1), operand(i, 2), "");
      else if (code == ICmp) result = LLVMBuildICmp(builder, test, operand(i, 0, is_signed), operand(i, 1, is_signed), "");
      else if (code >= Add && code <= Xor) result = LLVMBuildBinOp(builder, code, operand(i, 0, is_signed), operand(i, 1, is_signed), "");
      else if ((code >= Trunc && code <= SExt) || code == Freeze) result = operand(i, 0, is_signed);
      else if (code == Call && starts(LLVMGetValueName(LLVMGetCalledValue(i)), "llvm.b")) {  // reverses bits or bytes
        Ref wider = LLVMGetIntrinsicDeclaration(LLVMGetGlobalParent(kernel), LLVMGetIntrinsicID(LLVMGetCalledValue(i)), &word, 1);
        result = operand(i, 0), result = LLVMBuildCall2(builder, LLVMGlobalGetValueType(wider), wider, &result, 1, "");
        result = LLVMBuildBinOp(builder, LShr, result, LLVMConstInt(word, 64 - odd_bits(i), 0), "");
      } else fail("Oclgrind cannot run its integers of an odd width");
      if (odd_bits(i)) wide[i] = result;
      else LLVMReplaceAllUsesWith(i, LLVMBuildIntCast2(builder, result, LLVMTypeOf(i), 0, ""));
    }
  for (Ref phi : phis)
    for (int k = 0; k < LLVMGetNumOperands(phi); k++) {
      Ref from = LLVMGetIncomingBlock(phi, k), value = LLVMGetOperand(phi, k);
      value = wide.count(value) ? wide[value] : operand(phi, k);
      LLVMAddIncoming(wide[phi], &value, &from, 1);
    }
}

// A kernel's local arrays lie end to end, so each is known to be as aligned as the one before it.
inline void align_local_arrays(Ref module, Ref kernel) {
  size_t known = 1;
  for (Ref g = LLVMGetFirstGlobal(module); g; g = LLVMGetNextGlobal(g)) {
    if (LLVMGetPointerAddressSpace(LLVMTypeOf(g)) != AddrSpaceLocal ||
        !starts(LLVMGetValueName(g), (LLVMGetValueName(kernel) + string(".")).c_str()))
      continue;
    LLVMSetAlignment(g, known = max<size_t>(known, LLVMGetAlignment(g)));
    size_t end = known | getTypeSize((llvm::Type *)LLVMTypeOf(LLVMGetInitializer(g)));
    known = end & -end;
  }
}

// Inlines, unrolls and joins accesses, with the settings that LLVM has for GPUs.
inline void optimise(Ref module, Ref kernel, const string &passes) {
  const char *flags[] = {"", "-unroll-threshold=1000", "-unroll-partial-threshold=150",
                         "-unroll-max-count=4", "-replexitval=never"};
  LLVMParseCommandLineOptions(size(flags), flags, "");
  Ref inlined = LLVMCreateEnumAttribute(LLVMGetModuleContext(module), attribute("alwaysinline"), 0);
  for (Ref f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f)) {
    bool is_helper = f != kernel && !LLVMIsDeclaration(f);
    if (!is_helper && starts(LLVMGetValueName(f), "_Z7barrier")) continue;
    for (auto name : {"noinline", "optnone", "convergent"}) {
      LLVMRemoveEnumAttributeAtIndex(f, ~0u, attribute(name));
      for (Ref use = LLVMGetFirstUse(f); use; use = LLVMGetNextUse(use))
        if (LLVMGetInstructionOpcode(LLVMGetUser(use)) == Call)
          LLVMRemoveCallSiteEnumAttribute(LLVMGetUser(use), ~0u, attribute(name));
    }
    if (is_helper) LLVMSetLinkage(f, /* internal */ 8), LLVMAddAttributeAtIndex(f, ~0u, inlined);
  }
  align_local_arrays(module, kernel);
  LLVMSetDataLayout(module, (LLVMGetDataLayoutStr(module) + string("-n8:16:32:64")).c_str());
  LLVMInitializeNVPTXTargetInfo(), LLVMInitializeNVPTXTarget(), LLVMInitializeNVPTXTargetMC();
  Ref target;
  char *error;
  if (LLVMGetTargetFromTriple("nvptx64--", &target, &error)) fail(error);
  Ref machine = LLVMCreateTargetMachine(target, "nvptx64--", "sm_70", "", 3, 0, 0);
  if (Ref failure = LLVMRunPasses(module, passes.c_str(), machine, LLVMCreatePassBuilderOptions()))
    fail(LLVMGetErrorMessage(failure));
  widen_odd_integers(LLVMGetModuleContext(module), kernel);
  LLVMRunPasses(module, "function(adce)", machine, LLVMCreatePassBuilderOptions());
}
