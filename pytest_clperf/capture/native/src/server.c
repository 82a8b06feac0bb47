/* Ask the simulator's server, which knows how the target behaves (capture/standin/server.py).
   A request is a note. A reply has three fields: a status, a line for the user, and the answer. */
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static _Atomic(const char *) folder; /* that holds the server's socket */
static _Thread_local bool sees_real_device;
atomic_bool ever_had_target;

/* From now on, devices stand in for the server's target. NULL ends that. */
EXPORT void clperf_stand_in(const char *path) {
    ever_had_target |= path != NULL;
    folder = path ? strdup(path) : NULL;
}

/* For the plugin's own use of a device, in this thread. Gives what held before. */
EXPORT int clperf_see_real_device(int is_real) {
    bool before = sees_real_device;
    sees_real_device = is_real;
    return before;
}

bool meets_target(void) { return folder && !sees_real_device; }

bool send_all(int server, const void *data, size_t size) {
    for (const char *at = data; size;) {
        ssize_t sent = send(server, at, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return false;
        if (sent > 0) at += sent, size -= (size_t)sent;
    }
    return true;
}

bool receive_all(int server, void *data, size_t size) {
    for (char *at = data; size;) {
        ssize_t got = recv(server, at, size, 0);
        if (!got || (got < 0 && errno != EINTR)) return false;
        if (got > 0) at += got, size -= (size_t)got;
    }
    return true;
}

/* Gives a connection, or -1. The socket's own path may be too long for an address. */
int send_request(Bytes request) {
    const char *path = folder;
    int home = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (home < 0) return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", home);
    int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), failed;
    while ((failed = connect(server, (void *)&address, sizeof address)) && errno == EINTR) {}
    close(home);
    uint64_t size = request.size;
    if (!failed && send_all(server, &size, sizeof size) && send_all(server, request.data, size)) return server;
    if (server >= 0) close(server);
    return -1;
}

static bool receive_field(int server, Bytes *field) {
    uint64_t size;
    if (!receive_all(server, &size, sizeof size)) return false;
    *field = (Bytes){zeroed(size + 1), size};
    return receive_all(server, field->data, size);
}

Reply receive_reply(int server) {
    Reply reply = {0};
    Bytes status = {0};
    if (server >= 0 && receive_field(server, &status) && receive_field(server, &reply.line) &&
        receive_field(server, &reply.answer)) {
        reply.status = (cl_int)word_in(status, 0);
    } else {
        static const char line[] = "the simulator's process has ended. Check the machine's free memory";
        clear(&reply.line), clear(&reply.answer);
        append(&reply.line, line, sizeof line - 1);
        reply.status = CL_OUT_OF_HOST_MEMORY;
    }
    free(status.data);
    return reply;
}

static Reply last_refusal;

/* The line that came with the last refusal, if that had this status. Valid until the next is asked for. */
EXPORT const char *clperf_refusal(cl_int status) {
    static Bytes line;
    lock();
    clear(&line);
    if (status == last_refusal.status) line = copy_of(last_refusal.line);
    unlock();
    return line.data;
}

cl_int settle(Reply reply, Bytes *answer) {
    if (reply.status) {
        lock();
        clear(&last_refusal.line);
        last_refusal = (Reply){.status = reply.status, .line = copy_of(reply.line)};
        unlock();
    }
    if (reply.line.size) dprintf(STDERR_FILENO, "clperf: %.*s\n", (int)reply.line.size, reply.line.data);
    if (answer) *answer = reply.answer;
    else free(reply.answer.data);
    free(reply.line.data);
    return reply.status;
}

static Reply exchange(Bytes request) {
    begin_own_time();
    int server = send_request(request);
    Reply reply = receive_reply(server);
    if (server >= 0) close(server);
    end_own_time();
    return reply;
}

cl_int ask_anew(Bytes request, Bytes *answer) {
    Reply reply = exchange(request);
    free(request.data);
    return settle(reply, answer);
}

static Reply copy_of_reply(Reply reply) {
    return (Reply){reply.status, copy_of(reply.line), copy_of(reply.answer)};
}

cl_int ask(Bytes request, Bytes *answer) {
    static struct {
        uint64_t digest;
        Reply reply;
    } known[1 << 14];
    uint64_t digest = mix(digest_of(request.data, request.size), (uintptr_t)folder) | 1;
    __auto_type place = &known[(digest >> 1) % LENGTH(known)];
    lock();
    bool is_known = place->digest == digest;
    Reply reply = is_known ? copy_of_reply(place->reply) : (Reply){0};
    unlock();
    if (!is_known && (reply = exchange(request)).status != CL_OUT_OF_HOST_MEMORY) {
        lock();
        clear(&place->reply.line), clear(&place->reply.answer);
        place->digest = digest, place->reply = copy_of_reply(reply);
        unlock();
    }
    free(request.data);
    return settle(reply, answer);
}

cl_int give(Bytes answer, size_t size, void *value, size_t *size_out) {
    if (value && size < answer.size) return CL_INVALID_VALUE;
    if (value && answer.size) memcpy(value, answer.data, answer.size);
    if (size_out) *size_out = answer.size;
    return CL_SUCCESS;
}

cl_int ask_query(Bytes request, QUERY) {
    Bytes answer;
    PUT_WORDS(&request, name);
    cl_int status = ask(request, &answer) ?: give(answer, size, value, size_out);
    free(answer.data);
    return status;
}

handle refused(cl_int status, cl_int *error) {
    if (error) *error = status;
    return NULL;
}
