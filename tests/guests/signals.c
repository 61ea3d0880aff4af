#include "guest.h"
#include <setjmp.h>
#include <sys/signalfd.h>
#include <x86intrin.h>

static volatile sig_atomic_t caught;
static int ends[2];
static char byte;
static sigset_t none;

static void note(int signal) { caught++; }

static int blocked(int signal) {
    sigset_t set;
    sigprocmask(SIG_BLOCK, NULL, &set);
    return sigismember(&set, signal);
}

static int pending(int signal) {
    sigset_t set;
    sigpending(&set);
    return sigismember(&set, signal);
}

static int caught_of_three(int signal) {
    caught = 0;
    on(signal, note, 0), mask(SIG_BLOCK, signal);
    for (int i = 0; i < 3; i++) kill(getpid(), signal);
    SHOW(caught);
    SHOW(pending(signal));
    mask(SIG_UNBLOCK, signal);
    return caught;
}

static void masks(void) {
    SHOW(caught_of_three(SIGUSR1));
    SHOW(caught_of_three(SIGRTMIN));
    on(SIGUSR2, note, SA_RESETHAND), raise(SIGUSR2);
    SHOW(signal(SIGUSR2, SIG_DFL) == SIG_DFL);
    // One that does nothing by default is gone once it is unblocked.
    caught = 0;
    mask(SIG_BLOCK, SIGURG), raise(SIGURG), mask(SIG_UNBLOCK, SIGURG), on(SIGURG, note, 0);
    usleep(1000);
    SHOW(caught);
}

static void feed_on_third(int signal) {
    if (++caught == 3) write(ends[1], "x", 1);
}

static void interruptions(void) {
    struct timespec left;
    pipe(ends);
    on(SIGALRM, note, 0), alarm_every(5000);
    SHOW(read(ends[0], &byte, 1));
    SHOW(nanosleep(&(struct timespec){100, 0}, &left));
    SHOW(left.tv_sec > 50 && left.tv_sec <= 100);
    SHOW(pause());
    on(SIGALRM, note, SA_RESTART);
    SHOW(poll_one(ends[0], POLLIN, -1));
    caught = 0;
    on(SIGALRM, feed_on_third, SA_RESTART);
    SHOW(read(ends[0], &byte, 1));
    alarm_every(0);
}

static void temporary_masks(void) {
    struct epoll_event event;
    int epoll = epoll_create1(0);
    caught = 0;
    mask(SIG_BLOCK, SIGUSR1);
    SHOW((raise(SIGUSR1), sigsuspend(&none)));
    SHOW((raise(SIGUSR1), ppoll(NULL, 0, NULL, &none)));
    SHOW((raise(SIGUSR1), pselect(0, NULL, NULL, NULL, NULL, &none)));
    SHOW((raise(SIGUSR1), epoll_pwait(epoll, &event, 1, -1, &none)));
    SHOW((raise(SIGUSR1), ppoll(NULL, 0, &(struct timespec){0, 0}, &none)));
    SHOW((raise(SIGUSR1), pselect(0, NULL, NULL, NULL, &(struct timespec){0, 0}, &none)));
    SHOW(caught);
    SHOW(blocked(SIGUSR1));
}

static void *await(void *set) { return (void *)(long)sigwaitinfo(set, NULL); }

static void waiting(void) {
    sigset_t set = mask(SIG_BLOCK, SIGUSR1);
    siginfo_t info;
    SHOW(sigtimedwait(&set, &info, &(struct timespec){0, 2000000}));
    sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = 42});
    SHOW(sigtimedwait(&set, &info, &(struct timespec){100, 0}));
    SHOW(info.si_value.sival_int);
    SHOW(info.si_code);
    pthread_t waiter = start(await, (long)&set);
    usleep(2000), kill(getpid(), SIGUSR1);
    SHOW(join(waiter));

    struct signalfd_siginfo records[2];
    sigaddset(&set, SIGUSR2), mask(SIG_BLOCK, SIGUSR2);
    int fd = signalfd(-1, &set, SFD_NONBLOCK);
    SHOW(read(fd, records, sizeof records));
    kill(getpid(), SIGUSR2), kill(getpid(), SIGUSR1);
    SHOW(poll_one(fd, POLLIN, -1));
    SHOW(read(fd, records, sizeof records));
    SHOW(records[0].ssi_signo);
    SHOW(records[0].ssi_pid == (uint32_t)getpid());
    SHOW(poll_one(fd, POLLIN, 0));
}

static void children(void) {
    sigset_t set = mask(SIG_BLOCK, SIGCHLD);
    siginfo_t info;
    pid_t child = fork();
    if (child == 0) raise(SIGSTOP), _exit(read(ends[0], &byte, 1));
    SHOW(status_of(child, WUNTRACED));
    SHOW((sigwaitinfo(&set, &info), info.si_code));
    kill(child, SIGCONT);
    SHOW(status_of(child, WCONTINUED));
    SHOW((sigwaitinfo(&set, &info), info.si_code));
    write(ends[1], "x", 1);
    SHOW((sigwaitinfo(&set, &info), info.si_code));
    SHOW(info.si_pid == child && info.si_status == 1);
    SHOW(status_of(child, 0));
    if ((child = fork()) == 0) raise(SIGSTOP), _exit(0);
    SHOW(status_of(child, WUNTRACED));
    kill(child, SIGKILL);
    SHOW(status_of(child, 0));
}

static void broken_pipes(void) {
    close(ends[0]);
    pid_t child = fork();
    if (child == 0) on(SIGPIPE, SIG_DFL, 0), _exit(write(ends[1], "x", 1));
    SHOW(status_of(child, 0));
    sigset_t set = mask(SIG_BLOCK, SIGPIPE);
    siginfo_t info;
    SHOW(write(ends[1], "x", 1));
    SHOW(sigwaitinfo(&set, &info));
    SHOW(info.si_code);
}

static sigjmp_buf escape;
static void *volatile fault_address;
static char spare_stack[1 << 16];
static volatile int on_spare_stack;

static void recover(int signal, siginfo_t *info, void *context) {
    fault_address = info->si_addr;
    on_spare_stack = (uintptr_t)&signal - (uintptr_t)spare_stack < sizeof spare_stack;
    siglongjmp(escape, 1);
}

static int faults_at(volatile char *address) {
    fault_address = NULL;
    if (sigsetjmp(escape, 1) == 0) *address = 1;
    return fault_address == address;
}

static void faults(void) {
    char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    struct sigaction action = {.sa_sigaction = recover, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
    SHOW(faults_at(page + 1));
    SHOW(on_spare_stack);
    // The supervisor traps `rdtsc` with this same signal.
    mask(SIG_BLOCK, SIGSEGV);
    uint64_t before = __rdtsc();
    unsigned core;
    usleep(1000);
    SHOW(__rdtscp(&core) > before);
    SHOW(blocked(SIGSEGV));
    pid_t child = fork();
    if (child == 0) _exit(faults_at(page));
    SHOW(status_of(child, 0));
    mask(SIG_UNBLOCK, SIGSEGV);
    SHOW(faults_at(page + 2));
}

int main(void) {
    begin();
    RUN(masks), RUN(interruptions), RUN(temporary_masks), RUN(waiting), RUN(children);
    RUN(broken_pipes), RUN(faults);
    return done();
}
