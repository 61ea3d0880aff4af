#include "guest.h"
#include <linux/futex.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t ping, pong;
static long counter, turn;

static void *count(void *unused) {
    for (int i = 0; i < 100; i++) {
        pthread_mutex_lock(&lock);
        long seen = counter;
        if (i % 20 == 0) usleep(1);
        counter = seen + 1;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void *take_turn(void *mine) {
    pthread_mutex_lock(&lock);
    while (turn != (long)mine) pthread_cond_wait(&changed, &lock);
    printf("turn %ld\n", turn++);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void *meet(void *unused) {
    long chosen = 0;
    for (int i = 0; i < 10; i++) chosen += pthread_barrier_wait(&barrier) != 0;
    return (void *)chosen;
}

static long four(void *(*body)(void *)) {
    pthread_t threads[4];
    long sum = 0;
    for (int i = 0; i < 4; i++) threads[i] = start(body, 3 - i);
    for (int i = 0; i < 4; i++) sum += join(threads[i]);
    return sum;
}

static void locks(void) {
    four(count);
    SHOW(counter);
    four(take_turn);
    pthread_barrier_init(&barrier, NULL, 4);
    SHOW(four(meet));
}

static void timeouts(void) {
    long began = millis();
    struct timespec wall = in_millis(CLOCK_REALTIME, 20), steady = in_millis(CLOCK_MONOTONIC, 40);
    pthread_mutex_lock(&lock);
    SHOW(pthread_cond_timedwait(&changed, &lock, &wall));
    SHOW(millis() - began >= 20);
    SHOW(pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &steady));
    SHOW(millis() - began >= 40);
    SHOW(pthread_mutex_timedlock(&lock, &wall));
    pthread_mutex_unlock(&lock);
}

static void *answer(void *unused) {
    for (int i = 0; i < 50; i++) sem_wait(&ping), counter++, sem_post(&pong);
    return unused;
}

static void semaphores(void) {
    sem_init(&ping, 0, 0), sem_init(&pong, 0, 0);
    pthread_t other = start(answer, 0);
    for (int i = 0; i < 50; i++) sem_post(&ping), sem_wait(&pong);
    join(other);
    SHOW(counter);
    struct timespec soon = in_millis(CLOCK_REALTIME, 5);
    SHOW(sem_trywait(&ping));
    SHOW(sem_timedwait(&ping, &soon));
}

static long futex(int *word, int operation, int value, struct timespec *timeout) {
    return syscall(SYS_futex, word, operation, value, timeout, NULL, 0);
}

static void between_processes(void) {
    struct { int word; sem_t ready; } *shared = shared_page();
    sem_init(&shared->ready, 1, 0);
    SHOW(futex(&shared->word, FUTEX_WAIT, 1, NULL));
    SHOW(futex(&shared->word, FUTEX_WAIT, 0, &(struct timespec){0, 1000000}));
    SHOW(futex(&shared->word, FUTEX_WAKE, 1, NULL));
    pid_t child = fork();
    if (child == 0) {
        sem_post(&shared->ready);
        _exit(futex(&shared->word, FUTEX_WAIT, 0, NULL) == 0 ? 7 : 1);
    }
    SHOW(sem_wait(&shared->ready));
    while (futex(&shared->word, FUTEX_WAKE, 1, NULL) == 0) usleep(1000);
    SHOW(status_of(child, 0));
}

static void *nap(void *result) {
    usleep(5000);
    return result;
}

// A join must end even if the thread's stack lies where shared memory was.
static void reused_address(void) {
    enum { SIZE = 1 << 20 };
    int access = PROT_READ | PROT_WRITE;
    int *place = mmap(NULL, SIZE, access, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    SHOW(futex(place, FUTEX_WAKE, 1, NULL));
    mmap(place, SIZE, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, place, SIZE);
    pthread_create(&thread, &attributes, nap, (void *)5);
    SHOW(join(thread));
}

static void *wait_for_ever(void *unused) {
    while (pause()) {}
    return unused;
}

static void cancellation(void) {
    pthread_t thread = start(wait_for_ever, 0);
    usleep(2000);
    SHOW(pthread_cancel(thread));
    SHOW(join(thread) == (long)PTHREAD_CANCELED);
}

static void *outlive(void *leader) {
    join((pthread_t)leader);
    exit(done());
}

int main(void) {
    begin();
    RUN(locks), RUN(timeouts), RUN(semaphores), RUN(between_processes), RUN(reused_address);
    RUN(cancellation);
    start(outlive, pthread_self());
    pthread_exit(NULL);
}
