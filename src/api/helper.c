#include "api/helper.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "api/hidden_child.h"
#include "base/util.h"
#include "process/control.h"

/* Yama lets a process name one tracer at a time, so threads that begin together take turns. */
enum { ATTACH_TRIES = 16 };

struct zs_helper {
    enum zs_record_backend backend;
    int socket;
    pid_t pid, tid; /* ours, and that of the thread being recorded */
    struct zs_hidden_child hidden_child;
};

/* With a descriptor, it starts a capture. Without one, it cuts a capture short. */
struct request {
    pid_t tid;
    enum zs_record_backend backend;
};

/* A capture is answered by `started`, unless it fails first, and then by its outcome. */
struct reply {
    bool started;
    struct zs_error outcome;
};

union descriptor_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* Recording ends where the thread calls this. The helper is a fork, so it knows the address. */
__attribute__((noinline)) static void stop_here(void)
{
    __asm__ volatile("nop");
}

/* The helper's side. */

struct service {
    int socket, client; /* the second is a pidfd, if the kernel has them */
    volatile sig_atomic_t stop;
};

/* Children of the client may hold its end of the socket, so that alone does not tell of its end. */
static bool has_news(const struct service *service, int timeout, bool *client_ended)
{
    struct pollfd watched[] = {{service->socket, POLLIN, 0}, {service->client, POLLIN, 0}};
    long ready = TEMP_FAILURE_RETRY(poll(watched, ZS_COUNT(watched), timeout));
    *client_ended = watched[1].revents != 0;
    return ready != 0;
}

static void look_for_news(void *context, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    struct service *service = context;
    bool client_ended;
    service->stop |= has_news(service, 0, &client_ended);
}

static void tell_started(void *context, pid_t pid)
{
    (void)pid;
    const struct service *service = context;
    struct reply reply = {.started = true};
    send(service->socket, &reply, sizeof reply, MSG_NOSIGNAL);
}

static int record(struct service *service, const struct request *request, int fd,
                  struct zs_error *error)
{
    struct zs_writer *writer;
    struct zs_writer_options file = {.fd = fd, .name = "the trace", .nameless = true};
    ZS_TRY(zs_writer_open(&file, &writer, error));
    struct zs_record_options options = {.backend = request->backend,
                                        .pid = request->tid,
                                        .one_thread = true,
                                        .stop_address = (uintptr_t)stop_here,
                                        .stop = &service->stop,
                                        .started = tell_started,
                                        .context = service,
                                        .progress = {look_for_news, service}};
    struct zs_record_result result;
    service->stop = false;
    int status = zs_record(&options, writer, &result, error);
    if (status == ZS_OK)
        status = zs_writer_finish(writer, error);
    zs_writer_close(writer);
    return status;
}

/* False once the client is gone. `fd` is -1 if none came. */
static bool receive_request(const struct service *service, struct request *request, int *fd)
{
    union descriptor_message control = {0};
    struct iovec data = {request, sizeof *request};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    bool client_ended;
    has_news(service, -1, &client_ended);
    if (client_ended ||
        TEMP_FAILURE_RETRY(recvmsg(service->socket, &message, 0)) != sizeof *request)
        return false;
    *fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    return true;
}

static void serve(int socket)
{
    struct ucred client = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &client, &(socklen_t){sizeof client});
    struct service service = {.socket = socket,
                              .client = (int)syscall(SYS_pidfd_open, client.pid, 0)};
    if (service.client < 0 && errno == ESRCH)
        return;
    struct request request;
    for (int fd; receive_request(&service, &request, &fd);) {
        if (fd < 0)
            continue;
        struct reply reply = {0};
        reply.outcome.status = record(&service, &request, fd, &reply.outcome);
        close(fd);
        send(socket, &reply, sizeof reply, MSG_NOSIGNAL);
    }
}

/* The client's side. */

int zs_helper_new(enum zs_record_backend backend, struct zs_helper **result, struct zs_error *error)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return zs_fail_errno(error, "cannot make a socket for a helper process");
    struct zs_helper *helper = calloc(1, sizeof *helper);
    int status = helper ? zs_hidden_child_start(&helper->hidden_child, serve, sockets[1], error)
                        : zs_fail_memory(error);
    close(sockets[1]);
    if (status != ZS_OK) {
        close(sockets[0]);
        free(helper);
        return status;
    }
    helper->backend = backend;
    helper->socket = sockets[0];
    helper->pid = getpid();
    *result = helper;
    return ZS_OK;
}

void zs_helper_delete(struct zs_helper *helper)
{
    if (!helper)
        return;
    /* Closing is not enough while a forked child has the socket too. */
    if (helper->pid == getpid() && shutdown(helper->socket, SHUT_RDWR) != 0)
        kill(helper->hidden_child.pid, SIGKILL);
    close(helper->socket);
    zs_hidden_child_join(&helper->hidden_child);
    free(helper);
}

bool zs_helper_is_active(void)
{
    char path[64], name[32] = "";
    long tracer = zs_tracee_status(gettid(), "TracerPid");
    snprintf(path, sizeof path, "/proc/%ld/comm", tracer);
    FILE *file = tracer > 0 ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    bool named = fgets(name, sizeof name, file);
    fclose(file);
    return named && strcmp(name, ZS_HIDDEN_CHILD_NAME "\n") == 0;
}

static int fail_lost(struct zs_error *error)
{
    zs_error_set(error, ZS_ERR_SYSTEM,
                 "the tracer's helper process is gone, or its socket was closed");
    zs_error_advise(error, "make a new tracer");
    return ZS_ERR_SYSTEM;
}

static int send_request(const struct zs_helper *helper, int fd, struct zs_error *error)
{
    struct request request = {.tid = helper->tid, .backend = helper->backend};
    struct iovec data = {&request, sizeof request};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    union descriptor_message control = {.room = {0}};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(helper->socket, &message, MSG_NOSIGNAL)) < 0
               ? fail_lost(error)
               : ZS_OK;
}

static int await_reply(const struct zs_helper *helper, bool started, struct zs_error *error)
{
    struct reply reply;
    if (TEMP_FAILURE_RETRY(read(helper->socket, &reply, sizeof reply)) != sizeof reply)
        return fail_lost(error);
    if (reply.outcome.status == ZS_OK && reply.started != started)
        return zs_fail(error, ZS_ERR_UNAVAILABLE,
                       "the helper process could not follow this thread");
    if (reply.outcome.status != ZS_OK && error)
        *error = reply.outcome;
    return reply.outcome.status;
}

int zs_helper_start(struct zs_helper *helper, int fd, struct zs_error *error)
{
    helper->tid = gettid();
    for (int tries = 1;; tries++) {
        bool has_yama = prctl(PR_SET_PTRACER, helper->hidden_child.pid) == 0;
        ZS_TRY(send_request(helper, fd, error));
        struct zs_error cause;
        int status = await_reply(helper, true, &cause);
        if (status == ZS_ERR_PERMISSION && has_yama && tries < ATTACH_TRIES)
            continue;
        if (status != ZS_OK && error)
            *error = cause;
        return status;
    }
}

int zs_helper_finish(struct zs_helper *helper, struct zs_error *error)
{
    if (helper->tid == gettid())
        stop_here();
    else
        ZS_TRY(send_request(helper, -1, error));
    return await_reply(helper, false, error);
}
