#include "guest.h"
#include <sys/timerfd.h>

static void sleeps(void) {
    long began = millis();
    SHOW(usleep(20000));
    SHOW(millis() - began >= 20);
    struct timespec at = in_millis(CLOCK_REALTIME, 20);
    SHOW(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &at, NULL));
    SHOW(millis() - began >= 40);
    SHOW(nanosleep(&(struct timespec){0, 1000000000}, NULL));
    // Watching the clock is enough to make it move.
    while (millis() - began < 45) {}
    struct timeval now;
    gettimeofday(&now, NULL);
    SHOW(now.tv_sec >= at.tv_sec && labs(time(NULL) - now.tv_sec) < 100);
}

static void alarms(void) {
    sigset_t set = mask(SIG_BLOCK, SIGALRM);
    struct itimerval setting;
    SHOW(alarm(1000));
    SHOW(alarm(1) > 900);
    SHOW(sigwaitinfo(&set, NULL));
    SHOW(alarm(0));
    long began = millis();
    alarm_every(10000);
    for (int i = 0; i < 3; i++) SHOW(sigwaitinfo(&set, NULL));
    SHOW(millis() - began >= 30);
    SHOW((getitimer(ITIMER_REAL, &setting), setting.it_interval.tv_usec));
    SHOW(setitimer(ITIMER_REAL, &(struct itimerval){{LONG_MAX, 0}, {LONG_MAX, 0}}, NULL));
    SHOW((getitimer(ITIMER_REAL, &setting), setting.it_interval.tv_sec > 1000000));
    alarm_every(0);
    SHOW((getitimer(ITIMER_REAL, &setting), setting.it_value.tv_usec));
}

static void post(union sigval semaphore) { sem_post(semaphore.sival_ptr); }

static void posix_timers(void) {
    static sem_t rang;
    sigset_t set = mask(SIG_BLOCK, SIGRTMIN);
    struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 8};
    struct itimerspec soon = {.it_value = {0, 5000000}}, often = {{0, 1000000}, {0, 1000000}};
    siginfo_t info;
    timer_t timer;
    SHOW(timer_create(CLOCK_MONOTONIC, &event, &timer));
    SHOW(timer_settime(timer, 0, &soon, NULL));
    SHOW(sigwaitinfo(&set, &info) == SIGRTMIN);
    SHOW(info.si_code);
    SHOW(info.si_value.sival_int);
    SHOW(timer_getoverrun(timer));
    timer_settime(timer, 0, &often, NULL), usleep(20000), sigwaitinfo(&set, &info);
    SHOW(info.si_overrun >= 10);
    SHOW(timer_getoverrun(timer) == info.si_overrun);
    SHOW(timer_delete(timer));
    SHOW(timer_settime(timer, 0, &soon, NULL));

    // Two that share a signal must both be heard.
    event.sigev_signo = SIGRTMIN + 1, set = mask(SIG_BLOCK, SIGRTMIN + 1);
    for (int i = 0; i < 2; i++) {
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        timer_settime(timer, 0, &soon, NULL);
    }
    usleep(10000);
    for (int i = 0; i < 2; i++) SHOW(sigwaitinfo(&set, NULL) == SIGRTMIN + 1);

    sem_init(&rang, 0, 0);
    event = (struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = &rang};
    event.sigev_notify_function = post;
    SHOW(timer_create(CLOCK_REALTIME, &event, &timer));
    timer_settime(timer, 0, &soon, NULL);
    SHOW(sem_wait(&rang));
}

static void timer_descriptors(void) {
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t count;
    struct itimerspec setting = {.it_value = in_millis(CLOCK_MONOTONIC, 5)};
    SHOW(poll_one(fd, POLLIN, 0));
    SHOW(timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL));
    SHOW(read(fd, &count, 8));
    SHOW(count);
    timerfd_settime(fd, 0, &(struct itimerspec){{0, 2000000}, {0, 2000000}}, NULL);
    usleep(21000);
    SHOW(poll_one(fd, POLLIN, -1));
    SHOW(read(fd, &count, 4));
    SHOW((read(fd, &count, 8), count >= 10));
    SHOW((timerfd_gettime(fd, &setting), setting.it_interval.tv_nsec));
    timerfd_settime(fd, 0, &(struct itimerspec){0}, NULL), fcntl(fd, F_SETFL, O_NONBLOCK);
    SHOW(read(fd, &count, 8));
}

int main(void) {
    begin();
    RUN(sleeps), RUN(alarms), RUN(posix_timers), RUN(timer_descriptors);
    return done();
}
