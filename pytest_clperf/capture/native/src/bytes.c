/* Memory from the heap, digests, and the notes in which things are described to Python. */
#include "recorder.h"

#include <stdio.h>

void *resized(void *memory, size_t size) {
    if ((memory = realloc(memory, size ? size : 1))) return memory;
    fputs("pytest-clperf: the recorder is out of memory\n", stderr);
    abort();
}

void *zeroed(size_t size) { return memset(resized(NULL, size), 0, size); }

void *grown(void *array, size_t count, size_t element_size) {
    if (count < 64) return count || array ? array : resized(NULL, 64 * element_size);
    return count & (count - 1) ? array : resized(array, 2 * count * element_size);
}

/* The finalizer of SplitMix64, which is a bijection. */
uint64_t mix(uint64_t digest, uint64_t word) {
    uint64_t x = (digest ^ word) + UINT64_C(0x9E3779B97F4A7C15);
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

uint64_t digest_of(const void *data, size_t size) {
    const char *bytes = data;
    uint64_t digest = mix(0, size), words[4];
    if (size >= sizeof words) {
        uint64_t lanes[] = {1, 2, 3, 4}; /* independent, so that the processor overlaps them */
        for (; size >= sizeof words; bytes += sizeof words, size -= sizeof words) {
            memcpy(words, bytes, sizeof words);
            for (int i = 0; i < 4; i++) lanes[i] = mix(lanes[i], words[i]);
        }
        for (int i = 0; i < 4; i++) digest = mix(digest, lanes[i]);
    }
    memset(words, 0, sizeof words);
    if (size) memcpy(words, bytes, size);
    for (size_t i = 0; i * sizeof *words < size; i++) digest = mix(digest, words[i]);
    return digest;
}

void append(Bytes *to, const void *data, size_t size) {
    if (!size) return;
    to->data = resized(to->data, to->size + size);
    memcpy(to->data + to->size, data, size);
    to->size += size;
}

void clear(Bytes *bytes) {
    free(bytes->data);
    *bytes = (Bytes){0};
}

void put(Bytes *to, const void *data, size_t size) {
    append(to, &(uint64_t){size}, sizeof(uint64_t));
    append(to, data, size);
}

void put_text(Bytes *to, const char *text) { put(to, text, text ? strlen(text) : 0); }

void put_and_free(Bytes *to, Bytes field) {
    put(to, field.data, field.size);
    free(field.data);
}

Bytes new_note(const char *kind) {
    Bytes note = {0};
    put_text(&note, kind);
    return note;
}

Bytes copy_of(Bytes bytes) {
    Bytes copy = {zeroed(bytes.size + 1), bytes.size};
    if (bytes.size) memcpy(copy.data, bytes.data, bytes.size);
    return copy;
}

uint64_t word_in(Bytes field, size_t index) {
    uint64_t word = 0;
    if (index < field.size / sizeof word) memcpy(&word, field.data + index * sizeof word, sizeof word);
    return word;
}

Bytes take_field(Bytes *rest) {
    if (!rest->size) return *rest;
    Bytes field = {rest->data + sizeof(uint64_t), word_in(*rest, 0)};
    *rest = (Bytes){field.data + field.size, rest->size - sizeof(uint64_t) - field.size};
    return field;
}
