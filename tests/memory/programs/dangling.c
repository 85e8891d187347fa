/* A session is closed while the main thread still points at it, and another thread gets its block
 * for a message. The main thread then follows what it takes for the session's user. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noipa))

struct session {
    long id, started;
    const int *user;
};

struct message {
    long kind, length, checksum;
};

static struct message *volatile outbox;

APART static struct session *open_session(const int *user)
{
    struct session *session = malloc(sizeof *session); /* open */
    session->user = user;
    return session;
}

APART static void close_session(struct session *session)
{
    free(session);
}

APART static void queue_message(void)
{
    struct message *message = malloc(sizeof *message); /* reuse */
    message->checksum = 0x1234;                        /* overwrite */
    outbox = message;
}

static void *reaper(void *session)
{
    pthread_setname_np(pthread_self(), "reaper");
    close_session(session);
    queue_message();
    return NULL;
}

APART static int user_of(const struct session *session)
{
    return *session->user; /* stale */
}

int main(void)
{
    static const int user = 7;
    struct session *session = open_session(&user);
    pthread_t thread;
    pthread_create(&thread, NULL, reaper, session);
    pthread_join(thread, NULL);
    printf("user %d\n", user_of(session));
    return 0;
}
