// What the C guests share. Each prints only what Linux guarantees, however busy the machine is.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SHOW(expression) show(#expression, (errno = 0, (long)(expression)))
#define RUN(part) (puts("# " #part), part())

static inline void show(const char *what, long value) {
    if (value == -1)
        printf("%s = %s\n", what, strerrorname_np(errno));
    else
        printf("%s = %ld\n", what, value);
}

// The home directory is the one place that a guest can write to both natively and supervised.
static inline void begin(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (chdir(getenv("HOME")) != 0) abort();
}

static inline int done(void) {
    puts("done");
    return 0;
}

static inline long millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline struct timespec in_millis(clockid_t clock, long length) {
    struct timespec at;
    clock_gettime(clock, &at);
    long nanos = at.tv_nsec + length * 1000000;
    return (struct timespec){at.tv_sec + nanos / 1000000000, nanos % 1000000000};
}

static inline int status_of(pid_t child, int options) {
    int status;
    return waitpid(child, &status, options) == child ? status & ~WCOREFLAG : -1;
}

static inline int poll_one(int fd, short events, int timeout) {
    struct pollfd entry = {fd, events, 0};
    return poll(&entry, 1, timeout) < 0 ? -1 : entry.revents;
}

static inline void on(int signal, void (*handler)(int), int flags) {
    sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static inline sigset_t mask(int how, int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    pthread_sigmask(how, &set, NULL);
    return set;
}

// Repeats, so that a call is interrupted even if the first signal comes before it.
static inline void alarm_every(long micros) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, micros}, {0, micros}}, NULL);
}

static inline void *shared_page(void) {
    return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static inline pthread_t start(void *(*body)(void *), long argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, (void *)argument) != 0) abort();
    return thread;
}

static inline long join(pthread_t thread) {
    void *result;
    pthread_join(thread, &result);
    return (long)result;
}

enum { LARGE = 6 << 20 };

// Writes more than any buffer holds in one call, and closes.
static inline void *pour(void *fd) {
    unsigned char *bytes = malloc(LARGE);
    for (long i = 0; i < LARGE; i++) bytes[i] = i % 251;
    long written = write((long)fd, bytes, LARGE);
    close((long)fd);
    free(bytes);
    return (void *)written;
}

// How many of the bytes up to the end are the ones that `pour` wrote.
static inline long drain(int fd) {
    unsigned char bytes[50000];
    long seen = 0, right = 0;
    for (long got; (got = read(fd, bytes, sizeof bytes)) > 0;)
        for (long i = 0; i < got; i++) right += bytes[i] == seen++ % 251;
    return right;
}
