/* The drivers' dispatch tables (dispatch.c), and the macros that define hooks and call drivers. */
#pragma once
#include "objects.h"

extern void *hooks[ENTRIES_3_0], *stand_ins[ENTRIES_3_0];
void *const *driver_of(handle object), *const *real_driver_of(handle object);
EXPORT int clperf_install(handle platform, handle object);
bool overwrite(void **place, void *value);
void *wrapped(void *hook, void *function); /* needs the lock */
void *take_wrapped(void);
Bytes answer(Query *query, handle object, cl_uint name);

/* The driver's own function, or its stand-in. To the hooks, a stand-in is part of the driver. */
#define DRIVER(object, function) ((__typeof__(&function))driver_of(object)[at_##function])
#define REAL(object, function) ((__typeof__(&function))real_driver_of(object)[at_##function])
/* As DRIVER, for a hook that also stands in for an extension's function. It must come first. */
#define REPLACED(object, function) ((__typeof__(&function))take_wrapped() ?: DRIVER(object, function))
#define ASK(function, object, name, value) \
    (DRIVER(object, function)(object, name, sizeof(value), &(value), NULL) == CL_SUCCESS)
#define ANSWER(function, object, name) answer(DRIVER(object, function), object, name)
/* Defines the function that replaces the driver's. */
#define HOOK(type, function, ...)                                    \
    type function(__VA_ARGS__);                                      \
    __attribute__((constructor)) static void list_##function(void) { \
        hooks[at_##function] = (void *)function;                     \
    }                                                                \
    type function(__VA_ARGS__)
/* Defines what the driver does with a target. It passes on to the REAL function without one. */
#define STAND_IN(type, function, ...)                                           \
    type function(__VA_ARGS__);                                                 \
    static type stand_in_##function(__VA_ARGS__);                               \
    __attribute__((constructor)) static void list_stand_in_##function(void) {   \
        stand_ins[at_##function] = (void *)stand_in_##function;                 \
    }                                                                           \
    static type stand_in_##function(__VA_ARGS__)
/* These define the hooks that count an object's references. */
#define RETAIN_HOOK(function)                           \
    HOOK(cl_int, function, handle key) {                \
        cl_int status = DRIVER(key, function)(key);     \
        if (!status) LOCKED(hold(find_any(key)));       \
        return status;                                  \
    }
#define RELEASE_HOOK(function, kind)                    \
    HOOK(cl_int, function, handle key) {                \
        LOCKED(drop_for_good(find(key, kind), NULL));   \
        return DRIVER(key, function)(key);              \
    }
/* Every parameter of an OpenCL function is an integer or a pointer, and a callee ignores extra ones. */
#define ANY_WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n
typedef intptr_t AnyFunction(ANY_WORDS(intptr_t));
