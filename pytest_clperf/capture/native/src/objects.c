/* A hash table of OpenCL objects by address. It holds no reference to them. It counts their makers'
   references instead, so that it knows when a handle is no longer valid. */
#include "recorder.h"

/* Never held while the driver may wait for a command or call back. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Object *table[1 << 15]; /* each entry starts a list */
static uint64_t serial;

typedef struct {
    cl_int (*release)(handle);
    handle object;
} Release;
static Release *releases;
static size_t release_count;

static _Thread_local unsigned depth;

void lock(void) {
    if (!depth++) pthread_mutex_lock(&mutex);
}

/* A release may run the program's callbacks, which may come back into a hook. */
void release_after_unlock(cl_int (*release)(handle), handle object) {
    *APPEND(releases, release_count) = (Release){release, object};
}

void unlock(void) {
    if (--depth) return;
    Release *due = releases;
    size_t due_count = release_count;
    releases = NULL, release_count = 0;
    pthread_mutex_unlock(&mutex);
    for (size_t i = 0; i < due_count; i++) due[i].release(due[i].object);
    if (due) free(due);
}

__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(lock, unlock, unlock); }

/* The link that points to the key's object, or else the end of its list. */
static Object **place_of(handle key) {
    Object **link = &table[((uintptr_t)key * UINT64_C(0x9E3779B97F4A7C15) >> 32) % LENGTH(table)];
    while (*link && (*link)->key != key) link = &(*link)->next;
    return link;
}

Object *find_any(handle key) { return *place_of(key); }

Object *find(handle key, Kind kind) {
    Object *object = find_any(key);
    return object && object->kind == kind ? object : NULL;
}

void forget(Object *object) {
    if (!object) return;
    *place_of(object->key) = object->next;
    while (object->argument_count) clear(&object->arguments[--object->argument_count].value);
    free(object->arguments);
    clear(&object->owned);
    drop_build(object->build);
    free(object);
}

Object *remember(handle key, Kind kind, Object *parent) {
    Object *object = zeroed(sizeof *object);
    *object = (Object){.key = key, .kind = kind, .serial = ++serial, .holds = 1};
    memset(&object->memory, 0, sizeof object->memory); /* the union's largest member */
    if (parent) object->parent = parent->key, object->parent_serial = parent->serial;
    hold(parent);
    forget(find_any(key));
    return *place_of(key) = object;
}

Object *find_or_adopt(handle key, Kind kind) {
    Object *object = find(key, kind);
    if (!object) (object = remember(key, kind, NULL))->holds = UNCOUNTED;
    return object;
}

Object *parent_of(const Object *object) {
    Object *parent = object->parent ? find_any(object->parent) : NULL;
    return parent && parent->serial == object->parent_serial ? parent : NULL;
}

Object *whole_buffer(handle key) {
    Object *buffer = find(key, BUFFER);
    return buffer && buffer->parent ? parent_of(buffer) : buffer;
}

bool is_memory(const Object *object) {
    return object->kind == BUFFER || object->kind == IMAGE || object->kind == UNKNOWN_MEMORY;
}

/* A queue that was let go comes back when a program asks one of its events for it. */
void hold(Object *object) {
    if (object && object->holds != UNCOUNTED && !object->holds++) hold(parent_of(object));
}

bool drop(Object *object) { return object && object->holds > 0 && !--object->holds; }

/* Forgets an object at its last hold, which lets go of its parent. */
void drop_for_good(Object *object, void (*gone)(const Object *)) {
    while (drop(object)) {
        Object *parent = parent_of(object);
        if (gone) gone(object);
        forget(object);
        object = parent;
    }
}

Build *new_build(Bytes recipe) {
    Build *build = zeroed(sizeof *build);
    *build = (Build){.references = 1, .serial = ++serial, .recipe = recipe};
    build->digest = digest_of(recipe.data, recipe.size);
    return build;
}

Build *share_build(Build *build) {
    if (build) build->references++;
    return build;
}

void drop_build(Build *build) {
    if (!build || --build->references) return;
    clear(&build->recipe);
    free(build);
}
