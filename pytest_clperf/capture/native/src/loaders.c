/* Find the OpenCL loaders among this process's libraries, and the libraries that call them. */
#include "recorder.h"

#include <dlfcn.h>
#include <link.h>

static int read_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(uint64_t *)loads = library->dlpi_adds;
    return 1;
}

/* A number that changes whenever a library is loaded. */
EXPORT uint64_t clperf_loads(void) {
    uint64_t loads = 0;
    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

typedef struct {
    size_t skip;
    const char *path;
} Search;

static int match_loader(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    Search *search = data;
    if (strncmp(basename(library->dlpi_name), "libOpenCL", 9) || search->skip--) return 0;
    search->path = library->dlpi_name;
    return 1;
}

/* The path of a loader, or NULL after the last. */
EXPORT const char *clperf_loader(size_t index) {
    Search search = {index, NULL};
    dl_iterate_phdr(match_loader, &search);
    return search.path;
}

/* A loader's clGetExtensionFunctionAddress goes to the driver past its dispatch table. So the hook
   is put where each library that is linked to the loader keeps that function's address. */

static void *look_up(const char *name) {
    return watch_extension(name, ((__typeof__(&look_up))take_wrapped())(name));
}

typedef struct {
    const char *loader;
    void *wrapper;
} Redirection;

static int redirect(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    const Redirection *wanted = data;
    const ElfW(Dyn) *dynamic = NULL;
    for (size_t i = 0; i < library->dlpi_phnum; i++)
        if (library->dlpi_phdr[i].p_type == PT_DYNAMIC)
            dynamic = (void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
    uintptr_t value[DT_NUM] = {0}, base = library->dlpi_addr;
    for (const ElfW(Dyn) *each = dynamic; each && each->d_tag; each++)
        if (each->d_tag > 0 && each->d_tag < DT_NUM) value[each->d_tag] = each->d_un.d_ptr;
#define ADDRESS_OF(tag) (void *)(value[tag] < base ? base + value[tag] : value[tag])
    const char *names = ADDRESS_OF(DT_STRTAB);
    const ElfW(Sym) *symbols = ADDRESS_OF(DT_SYMTAB);
    bool is_linked = false;
    for (const ElfW(Dyn) *each = dynamic; each && each->d_tag; each++)
        is_linked |= each->d_tag == DT_NEEDED && !strcmp(names + each->d_un.d_val, wanted->loader);
    const int tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    for (size_t t = 0; is_linked && sizeof(void *) == 8 && t < LENGTH(tables); t++) {
        const ElfW(Rela) *entries = ADDRESS_OF(tables[t][0]);
        for (size_t i = 0; i < value[tables[t][1]] / sizeof *entries; i++) {
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM((uint64_t)entries[i].r_info)];
            void **place = (void **)(base + entries[i].r_offset);
            if (symbol->st_shndx == SHN_UNDEF &&
                !strcmp(names + symbol->st_name, "clGetExtensionFunctionAddress") &&
                *place != wanted->wrapper)
                overwrite(place, wanted->wrapper);
        }
    }
    return 0;
}

/* `function` is the clGetExtensionFunctionAddress of the loader at `path`. */
EXPORT void clperf_watch_look_ups(const char *path, void *function) {
    /* The linker prefers a global one. RTLD_DEFAULT would also find the recorder's own. */
    function = dlsym(dlopen(NULL, RTLD_LAZY), "clGetExtensionFunctionAddress") ?: function;
    lock();
    Redirection wanted = {basename(path), wrapped((void *)look_up, function)};
    unlock();
    if (wanted.wrapper) dl_iterate_phdr(redirect, &wanted);
}
