// Simulates one launch. The job comes on standard input as fields that end in NUL, in the order
// in which simulate/engine.py writes them. The counts go to standard output as JSON.
// Oclgrind has no public way to optimise a program or to drop its own checks, hence the flag
// -fno-access-control for `m_module` and `m_plugins`.
#include <fcntl.h>
#include <oclgrind/Kernel.h>
#include <oclgrind/Program.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "intrinsics.h"
#include "loops.h"
#include "sample.h"

static string text() {
  string field;
  if (!getline(cin, field, '\0')) fail("its job is cut short");
  return field;
}
static double real() { return stod(text()); }
static size_t whole() { return stoull(text()); }
static Size3 sizes() { return Size3{whole(), whole(), whole()}; }

// Returns the bytes of local memory that the arguments take.
static size_t set_arguments(Context &context, Kernel &kernel, Ref module, Warps &warps) {
  vector<size_t> memories(whole());
  for (size_t &address : memories) {
    size_t size = whole();
    string file = text();
    int flags = MAP_PRIVATE | MAP_NORESERVE | (file.empty() ? MAP_ANONYMOUS : 0);
    void *data = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, open(file.c_str(), O_RDONLY), 0);
    if (data == MAP_FAILED) perror("error: its data cannot be mapped"), _exit(4);
    address = context.getGlobalMemory()->createHostBuffer(size, data, CL_MEM_USE_HOST_PTR);
  }
  if (whole() != kernel.getNumArguments()) fail("it has other arguments when Oclgrind builds it");
  size_t local = 0;
  set<size_t> global;
  for (unsigned k = 0; k < kernel.getNumArguments(); k++) {
    string kind = text(), bytes;
    size_t word = 0;
    TypedValue value{sizeof word, 1, (unsigned char *)&word};
    if (kind == "value") {
      for (size_t size = whole(); size--;) bytes += char(whole());
      if (bytes.size() < kernel.getArgumentSize(k)) fail("its arguments have other sizes when Oclgrind builds it");
      value = {unsigned(bytes.size()), 1, (unsigned char *)bytes.data()};
    } else if (kind == "local") value = {unsigned(whole()), 1, nullptr}, local += value.size;
    else if (kind == "sampler") word = (size_t)LLVMConstInt(LLVMInt32TypeInContext(LLVMGetModuleContext(module)), whole(), 0);
    else if (kind == "buffer") {
      word = memories.at(whole()), word += whole();
      if (kernel.getArgumentAddressQualifier(k) == CL_KERNEL_ARG_ADDRESS_GLOBAL) global.insert(word >> 48);
    } else if (kind == "image") {
      auto image = new Image{memories.at(whole()), {cl_uint(whole()), cl_uint(whole())}, {}};
      auto &d = image->desc;
      d.image_type = whole(), d.image_width = whole(), d.image_height = whole();
      d.image_depth = whole(), d.image_array_size = whole(), word = (size_t)image;
    }
    kernel.setArgument(k, value);
  }
  for (size_t buffer = 1; buffer < context.getGlobalMemory()->m_memory.size(); buffer++)
    if (!global.count(buffer)) warps.constants.insert(buffer);
  return local;
}

static void simulate() {
  rlimit memory{whole(), RLIM_INFINITY}, no_core{};
  memory.rlim_max = memory.rlim_cur, setrlimit(RLIMIT_DATA, &memory), setrlimit(RLIMIT_CORE, &no_core);
  Context context;
  context.m_plugins.clear();
  Warps warps(&context);
  context.registerPlugin(&warps);
  warps.width = whole(), warps.limit = whole();
  size_t budget = whole();
  vector<Price> prices(whole());
  for (Price &p : prices) {
    regcomp(&p.pattern, text().c_str(), REG_EXTENDED | REG_NOSUB);
    p.slots = real(), p.integer = real(), p.doubles = real(), p.special = real(), p.latency = real();
  }
  add_intrinsics();
  Program program(&context, text());
  bool is_built = false;
  for (size_t attempts = whole(); attempts--;)
    if (string options = text(); !is_built) is_built = program.build(Program::BUILD, options.c_str());
  if (!is_built) fail("Oclgrind cannot build it:\n" + program.getBuildLog());
  string name = text();
  Ref module = program.m_module.get(), function = LLVMGetNamedFunction(module, name.c_str());
  if (!function) fail("it is not in the program when Oclgrind builds it");
  string passes = text();
  set<unsigned> rolled = rolled_loops(module);
  optimise(module, function, passes);
  Code code(function, prices);
  code.rolled = rolled;
  if (passes.find("O3") != string::npos) price_loops(code);
  code.slice();
  warps.code = &code;
  Kernel *kernel = program.createKernel(name);
  if (!kernel) _exit(4);  // Oclgrind has said why
  size_t local = set_arguments(context, *kernel, module, warps), largest = local;
  Place declared = place_of(function);
  for (Ref g = LLVMGetFirstGlobal(module); g; g = LLVMGetNextGlobal(g)) {
    if (LLVMGetPointerAddressSpace(LLVMTypeOf(g)) != AddrSpaceLocal) continue;
    size_t size = getTypeSize((llvm::Type *)LLVMTypeOf(LLVMGetInitializer(g)));
    if (local += size; size > largest && LLVMGetDebugLocLine(g)) largest = size, declared = place_of(g);
  }
  size_t dimensions = whole(), required[3];
  Size3 offset = sizes(), global = sizes(), size = sizes();
  kernel->getRequiredWorkGroupSize(required);
  if (required[0]) size = Size3(required[0], required[1], required[2]);
  double length = 0;
  for (Op &op : code.ops) length += op.price.slots + !!op.spaces;
  warps.on_start = [&] {
    Sample sample{context.m_kernelInvocation, warps};
    try {
      sample.draw(budget);
    } catch (FatalError &error) {
      fail(string("Oclgrind cannot run it: ") + error.what());
    }
    cout << setprecision(17) << boolalpha << "{\"items\":" << size.x * size.y * size.z << ",\"local_memory\":" << local
         << ",\"declared\":{" << json(declared) << "},\"length\":" << length << ",\"reads_data\":"
         << bool(code.wanted & 1 << AddrSpaceGlobal) << ",";
    sample.print(cout);
    cout << "}" << endl;
    _exit(0);
  };
  KernelInvocation::run(&context, kernel, dimensions, offset, global, size);
}

int main() {
  set_new_handler([] { fail("memory"); });
  setenv("OCLGRIND_QUICK", "1", 1);  // or Oclgrind would list every group
  try { simulate(); } catch (bad_alloc &) { fail("memory"); }
  fail("it has no work-items");
}
