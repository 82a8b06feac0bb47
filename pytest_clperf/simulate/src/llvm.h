// The part of LLVM's stable C interface that is used here, so that its headers are not needed.
#pragma once
#include <cstddef>

using Ref = void *;
enum { Switch = 3, Add = 8, Sub = 10, Mul = 12, UDiv = 14, SDiv, SRem = 18, Shl = 20, LShr, AShr, And, Or,
       Xor, Alloca, Load, Store, Gep, Trunc, ZExt, SExt, BitCast = 41, ICmp, Phi = 44, Call, Select, Freeze = 68 };
enum { Half = 1, Float, Double, Integer = 8, Pointer = 12, Vector };

extern "C" {
Ref LLVMGetFirstFunction(Ref), LLVMGetNextFunction(Ref), LLVMGetNamedFunction(Ref, const char *),
    LLVMGetFirstGlobal(Ref), LLVMGetNextGlobal(Ref), LLVMGetInitializer(Ref),
    LLVMGetFirstBasicBlock(Ref), LLVMGetNextBasicBlock(Ref), LLVMGetBasicBlockTerminator(Ref), LLVMGetSuccessor(Ref, unsigned),
    LLVMGetFirstInstruction(Ref), LLVMGetNextInstruction(Ref), LLVMGetOperand(Ref, unsigned),
    LLVMGetCalledValue(Ref), LLVMGetFirstUse(Ref), LLVMGetNextUse(Ref), LLVMGetUser(Ref),
    LLVMTypeOf(Ref), LLVMGetElementType(Ref), LLVMIsAConstantInt(Ref), LLVMIsAConstantExpr(Ref),
    LLVMIsAArgument(Ref), LLVMIsAInstruction(Ref), LLVMIsAFunction(Ref), LLVMConstNull(Ref),
    LLVMGetModuleContext(Ref), LLVMInt32TypeInContext(Ref), LLVMGetParam(Ref, unsigned),
    LLVMConstInt(Ref, unsigned long long, int), LLVMCreatePassBuilderOptions(),
    LLVMCreateEnumAttribute(Ref, unsigned, unsigned long),
    LLVMGetEnumAttributeAtIndex(Ref, unsigned, unsigned),
    LLVMGetCallSiteEnumAttribute(Ref, unsigned, unsigned), LLVMRunPasses(Ref, const char *, Ref, Ref),
    LLVMInt64TypeInContext(Ref), LLVMCreateBuilderInContext(Ref), LLVMGetIncomingBlock(Ref, unsigned),
    LLVMBuildIntCast2(Ref, Ref, Ref, int, const char *), LLVMBuildPhi(Ref, Ref, const char *),
    LLVMBuildBinOp(Ref, int, Ref, Ref, const char *), LLVMBuildICmp(Ref, int, Ref, Ref, const char *),
    LLVMBuildSelect(Ref, Ref, Ref, Ref, const char *), LLVMBuildCall2(Ref, Ref, Ref, Ref *, unsigned, const char *),
    LLVMGetGlobalParent(Ref), LLVMGlobalGetValueType(Ref), LLVMGetIntrinsicDeclaration(Ref, unsigned, Ref *, size_t),
    LLVMGetInstructionParent(Ref), LLVMGetTypeContext(Ref), LLVMGetMetadata(Ref, unsigned), LLVMValueAsMetadata(Ref),
    LLVMCreateTargetMachine(Ref, const char *, const char *, const char *, int, int, int);
int LLVMGetInstructionOpcode(Ref), LLVMGetTypeKind(Ref), LLVMGetNumOperands(Ref),
    LLVMGetICmpPredicate(Ref), LLVMIsConstant(Ref), LLVMIsDeclaration(Ref), LLVMGetTargetFromTriple(const char *, Ref *, char **);
unsigned LLVMGetNumSuccessors(Ref), LLVMGetVectorSize(Ref), LLVMGetIntTypeWidth(Ref), LLVMGetIntrinsicID(Ref),
    LLVMGetPointerAddressSpace(Ref), LLVMGetAlignment(Ref), LLVMGetDebugLocLine(Ref),
    LLVMGetMDKindIDInContext(Ref, const char *, unsigned), LLVMDILocationGetLine(Ref),
    LLVMGetMetadataKind(Ref), LLVMCountParams(Ref), LLVMGetEnumAttributeKindForName(const char *, size_t);
unsigned long LLVMConstIntGetZExtValue(Ref), LLVMGetEnumAttributeValue(Ref);
const char *LLVMGetDataLayoutStr(Ref), *LLVMGetValueName(Ref), *LLVMGetDebugLocFilename(Ref, unsigned *), *LLVMGetErrorMessage(Ref),
    *LLVMGetMDString(Ref, unsigned *);
void LLVMSetLinkage(Ref, int), LLVMSetAlignment(Ref, unsigned), LLVMSetDataLayout(Ref, const char *), LLVMReplaceAllUsesWith(Ref, Ref),
    LLVMInstructionEraseFromParent(Ref), LLVMAddAttributeAtIndex(Ref, unsigned, Ref),
    LLVMRemoveEnumAttributeAtIndex(Ref, unsigned, unsigned),
    LLVMRemoveCallSiteEnumAttribute(Ref, unsigned, unsigned),
    LLVMPositionBuilderBefore(Ref, Ref), LLVMSetOperand(Ref, unsigned, Ref),
    LLVMAddIncoming(Ref, Ref *, Ref *, unsigned),
    LLVMParseCommandLineOptions(int, const char *const *, const char *),
    LLVMInitializeNVPTXTargetInfo(), LLVMInitializeNVPTXTarget(), LLVMInitializeNVPTXTargetMC();
}
