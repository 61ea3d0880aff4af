// Calls that a guest may answer itself, made often enough for that, with answers that keep changing.
#include "guest.h"
#include <linux/futex.h>

enum { ROUNDS = 400 };

static long spoiled;

// As runtimes make their calls. Linux keeps the flags, and all registers but three.
#define CALL(number, a, b, c, d) ({ \
    long result, first = (long)(a), again = first; \
    char carry; \
    register long fourth asm("r10") = (d), fifth asm("r8") = 0, sixth asm("r9") = 6, kept asm("rbx") = 7; \
    asm volatile("stc; mov %[nr], %%eax; syscall; setc %[carry]" \
        : "=&a"(result), [carry] "=m"(carry), "+D"(again), "+r"(fourth), "+r"(fifth), "+r"(sixth), "+r"(kept) \
        : [nr] "i"(number), "S"(b), "d"((long)(c)) : "rcx", "r11", "memory"); \
    spoiled += !carry || again != first || fifth != 0 || sixth != 6 || kept != 7; \
    result; })

static int ends[2], epoll, word;
static char byte;

__attribute__((noinline)) static long take(int fd, long room) { return CALL(SYS_read, fd, &byte, room, 0); }

__attribute__((noinline)) static long look(int fd, int room) {
    struct epoll_event event;
    return CALL(SYS_epoll_wait, fd, &event, room, 0);
}

__attribute__((noinline)) static long wake(void *at, int most) { return CALL(SYS_futex, at, FUTEX_WAKE_PRIVATE, most, 0); }

static void *trickle(void *unused) {
    for (int i = 0; i < ROUNDS; i++) usleep(100), write(ends[1], "x", 1);
    return unused;
}

static void polling(void) {
    pthread_t writer = start(trickle, 0);
    long seen = 0, early = 0;
    while (seen < ROUNDS) {
        long ready = look(epoll, 1), got = take(ends[0], 1);
        early += ready == 1 && got != 1;
        seen += got == 1;
    }
    join(writer);
    SHOW(early);
    SHOW(look(epoll, 1));
    SHOW(look(epoll, 0));
    SHOW(look(-1, 1));
    SHOW(take(ends[0], 1));
    SHOW(take(ends[0], 0));
    SHOW(take(-1, 1));
}

static void *sleeper(void *unused) {
    for (int i = 0; i < ROUNDS; i++) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
    return unused;
}

static void waking(void) {
    pthread_t sleepers[] = {start(sleeper, 0), start(sleeper, 0)};
    long woken = 0, strays = 0;
    for (int i = 0; woken < 2 * ROUNDS; i++) {
        woken += wake(&word, i % 5 ? 1 : INT_MAX);
        strays += wake(&epoll, 1);
    }
    join(sleepers[0]), join(sleepers[1]);
    SHOW(woken);
    SHOW(strays);
    SHOW(wake(&word, 1));
    SHOW(wake((char *)&word + 1, 1));
}

static volatile int alarms;
static void count(int signal) { alarms += signal == SIGALRM; }

static void interrupted(void) {
    on(SIGALRM, count, 0);
    alarm_every(300);
    long found = 0;
    while (alarms < 20) found += look(epoll, 1);
    alarm_every(0);
    SHOW(found);
}

static void forked(void) {
    pid_t child = fork();
    if (child == 0) {
        while (take(ends[0], 1) == -EAGAIN) {}
        _exit(byte);
    }
    usleep(2000);
    write(ends[1], "*", 1);
    SHOW(status_of(child, 0) >> 8);
    close(ends[1]);
    SHOW(take(ends[0], 1));
    SHOW(look(epoll, 1));
}

int main(void) {
    begin();
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
    epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = EPOLLIN});
    RUN(polling), RUN(waking), RUN(interrupted), RUN(forked);
    SHOW(spoiled);
    return done();
}
