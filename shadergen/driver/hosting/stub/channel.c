// The process's one connection to the driver. Commands keep their order, whichever thread gives them.
//
// A command that returns nothing is only written to the shared memory. The driver runs it with the next that does.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "stub.h"

enum { STOPPED = 70, VK_TIMEOUT = 2, MOST_BYTES_WAITING = 1 << 20 };
enum { SECOND = 1000000000, LONGEST_SLEEP = SECOND / 10 }; // after that, a waiting thread sees if the driver lives

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static Channel *channel;
static int driver = -1, childs_driver = -1;

// A program that went on without its device could wait for ever, or pass for the wrong reason.
_Noreturn void stop(const char *why) {
    if (why) fprintf(stderr, "shadergen: the emulated device %s\n", why);
    fflush(NULL);
    _exit(STOPPED);
}

// A reply may bring a file descriptor.
static Reply receive(int *descriptor) {
    u8 reply;
    _Alignas(struct cmsghdr) u8 control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&reply, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t count;
    while ((count = recvmsg(driver, &message, MSG_CMSG_CLOEXEC)) < 0 && errno == EINTR) continue;
    if (count != 1) stop("has lost its connection to `shadergen run`");
    if (reply == STOP) stop(NULL); // the report says why
    if (descriptor && !CMSG_FIRSTHDR(&message)) stop("cannot open another file");
    if (descriptor) memcpy(descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(int));
    return reply;
}

static Reply ask(Request request, int *descriptor) {
    while (send(driver, &(u8){request}, 1, MSG_NOSIGNAL) < 0 && errno == EINTR) continue;
    return receive(descriptor);
}

// In a forked child it takes the place of the parent's, so that handles and mapped memory stay valid.
static void map_shared_memory(void) {
    int memory;
    Channel header;
    receive(&memory);
    if (pread(memory, &header, sizeof header, 0) != sizeof header) stop("cannot read its shared memory");
    channel = mmap(channel, header.size, PROT_READ | PROT_WRITE, MAP_SHARED | (channel ? MAP_FIXED : 0), memory, 0);
    if (channel == MAP_FAILED) stop("cannot map its shared memory; is `ulimit -v` set?");
    madvise(channel, header.size, MADV_DONTDUMP);
    channel->program_base = (u64)channel;
    close(memory);
}

// The driver forks too, so the child gets a copy of the device as it is now.
static void before_fork(void) {
    pthread_mutex_lock(&lock);
    ask(FORK, &childs_driver);
}

static void after_fork_in_parent(void) {
    close(childs_driver);
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    close(driver);
    driver = childs_driver;
    map_shared_memory();
    progress = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

static void open_channel(void) {
    const char *path = getenv("SHADERGEN_RUN");
    if (!path) stop("works only under `shadergen run`, and needs its variable SHADERGEN_RUN");
    // The folder's own path may be longer than a socket's can be.
    int folder = open(path, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", folder);
    driver = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (connect(driver, (struct sockaddr *)&address, sizeof address))
        if (errno != EINTR) stop("cannot reach `shadergen run`, which has ended or is another user's");
    close(folder);
    map_shared_memory();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static u64 nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (u64)now.tv_sec * SECOND + now.tv_nsec;
}

// Only another thread's command can end a wait. False once the time is up.
static bool sleep_until_progress(u64 started, u64 patience) {
    u64 waited = nanoseconds(CLOCK_MONOTONIC) - started;
    if (waited >= patience) return false;
    u64 end = nanoseconds(CLOCK_REALTIME) + (patience - waited < LONGEST_SLEEP ? patience - waited : LONGEST_SLEEP);
    pthread_cond_timedwait(&progress, &lock, &(struct timespec){end / SECOND, end % SECOND});
    return true;
}

static u64 run(u32 command, const u64 *arguments) {
    write_message(channel, command, arguments);
    if (!shape_of(channel, command)->is_awaited) {
        if (channel->used - channel->first_message > MOST_BYTES_WAITING) ask(RUN, NULL);
        return 0;
    }
    for (u64 started = nanoseconds(CLOCK_MONOTONIC); ask(RUN, NULL) == NOT_YET;) {
        if (!sleep_until_progress(started, channel->result)) return VK_TIMEOUT;
        write_message(channel, command, arguments);
    }
    copy_outputs_back();
    pthread_cond_broadcast(&progress);
    return channel->result;
}

u64 forward(u32 command, const u64 *arguments) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_channel);
    pthread_mutex_lock(&lock);
    u64 result = run(command, arguments);
    pthread_mutex_unlock(&lock);
    return result;
}
