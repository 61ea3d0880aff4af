#include "guest.h"
#include <sys/eventfd.h>

static char bytes[1 << 16];
static int ends[2];

static void counters(void) {
    eventfd_t value;
    int fd = eventfd(2, EFD_NONBLOCK);
    SHOW(eventfd_write(fd, 3));
    SHOW((eventfd_read(fd, &value), value));
    SHOW(eventfd_read(fd, &value));
    SHOW(eventfd_write(fd, UINT64_MAX));
    SHOW(eventfd_write(fd, UINT64_MAX - 1));
    SHOW(eventfd_write(fd, 1));
    SHOW(poll_one(fd, POLLIN | POLLOUT, 0));
    fd = eventfd(2, EFD_SEMAPHORE);
    SHOW((eventfd_read(fd, &value), value));
    SHOW(poll_one(fd, POLLIN | POLLOUT, 0));
}

static int unread(int fd) {
    int count;
    return ioctl(fd, FIONREAD, &count) < 0 ? -1 : count;
}

static void pipes(void) {
    struct stat status;
    pipe2(ends, O_NONBLOCK);
    SHOW((fstat(ends[0], &status), S_ISFIFO(status.st_mode)));
    SHOW(fcntl(ends[1], F_GETFL));
    SHOW(lseek(ends[0], 0, SEEK_SET));
    SHOW(read(ends[0], bytes, 1));
    SHOW(read(ends[1], bytes, 1));
    SHOW(write(ends[0], bytes, 1));
    SHOW(writev(ends[1], (struct iovec[]){{"ab", 2}, {"", 0}, {"cde", 3}}, 3));
    SHOW(unread(ends[0]));
    SHOW(readv(ends[0], (struct iovec[]){{bytes + 4, 1}, {bytes, 4}}, 2));
    puts(bytes);
    while (write(ends[1], bytes, sizeof bytes) > 0) {}
    SHOW(poll_one(ends[1], POLLOUT, 0));
    int copy = dup(ends[1]);
    close(ends[1]);
    SHOW(poll_one(ends[0], POLLIN, 0));
    close(copy);
    SHOW(poll_one(ends[0], POLLIN, 0));
    while (read(ends[0], bytes, sizeof bytes) > 0) {}
    SHOW(poll_one(ends[0], POLLIN, 0));
    close(ends[0]);
    SHOW(poll_one(ends[0], POLLIN, 0));
    pipe(ends);
    pthread_t writer = start(pour, ends[1]);
    SHOW(drain(ends[0]));
    SHOW(join(writer));
}

static void *pour_by_name(void *unused) { return pour((void *)(long)open("fifo", O_WRONLY)); }

static void named_pipes(void) {
    SHOW(mkfifo("fifo", 0600));
    SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
    SHOW(open("fifo", O_RDWR | O_CREAT | O_EXCL, 0600));
    int reader = open("fifo", O_RDONLY | O_NONBLOCK);
    SHOW(poll_one(reader, POLLIN, 0));
    SHOW(read(reader, bytes, 1));
    int writer = open("fifo", O_WRONLY);
    SHOW(read(reader, bytes, 1));
    SHOW(write(writer, "abc", 3));
    close(reader);
    SHOW(poll_one(writer, POLLOUT, 0));
    reader = open("fifo", O_RDONLY);
    close(writer);
    SHOW(poll_one(reader, POLLIN, 0));
    SHOW(read(reader, bytes, 1));
    close(reader);
    int both = open("fifo", O_RDWR);
    SHOW(unread(both));
    SHOW(write(both, "de", 2));
    SHOW(read(both, bytes, 9));
    close(both);
    pthread_t other = start(pour_by_name, 0);
    SHOW(drain(open("fifo", O_RDONLY)));
    SHOW(join(other));
}

static void *write_later(void *fd) {
    usleep(5000);
    return (void *)write((long)fd, "x", 1);
}

static void selecting(void) {
    fd_set readable, writable;
    struct timeval timeout = {0, 5000};
    pipe(ends);
    FD_ZERO(&readable);
    FD_ZERO(&writable);
    FD_SET(ends[0], &readable);
    SHOW(select(ends[0] + 1, &readable, NULL, NULL, &timeout));
    SHOW(FD_ISSET(ends[0], &readable) + timeout.tv_usec);
    FD_SET(ends[0], &readable), FD_SET(ends[1], &writable);
    SHOW(select(FD_SETSIZE, &readable, &writable, NULL, NULL));
    SHOW(FD_ISSET(ends[1], &writable));
    pthread_t writer = start(write_later, ends[1]);
    FD_SET(ends[0], &readable);
    SHOW(select(FD_SETSIZE, &readable, NULL, NULL, NULL));
    join(writer), close(ends[0]);
    SHOW(select(FD_SETSIZE, &readable, NULL, NULL, NULL));
    SHOW(poll_one(-1, POLLIN, 2));
}

static int epoll;

static int watch(int operation, int fd, uint32_t events) {
    return epoll_ctl(epoll, operation, fd, &(struct epoll_event){events, {.u32 = 1000}});
}

static int ready(int timeout) {
    struct epoll_event event;
    int count = epoll_wait(epoll, &event, 1, timeout);
    return count == 1 ? (int)(event.data.u32 + event.events) : count;
}

static void epolling(void) {
    epoll = epoll_create1(0), pipe(ends);
    SHOW(watch(EPOLL_CTL_MOD, ends[0], EPOLLIN));
    SHOW(watch(EPOLL_CTL_ADD, ends[0], EPOLLIN));
    SHOW(watch(EPOLL_CTL_ADD, ends[0], EPOLLIN));
    SHOW(watch(EPOLL_CTL_ADD, epoll, EPOLLIN));
    SHOW(watch(EPOLL_CTL_ADD, creat("plain", 0600), EPOLLIN));
    SHOW(ready(2));
    pthread_t writer = start(write_later, ends[1]);
    SHOW(ready(-1));
    join(writer);
    SHOW(ready(0));
    SHOW(poll_one(epoll, POLLIN, 0));
    SHOW((watch(EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLET), ready(0)));
    SHOW(ready(0));
    SHOW((write(ends[1], "x", 1), ready(0)));
    SHOW((watch(EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLONESHOT), ready(0)));
    SHOW((write(ends[1], "x", 1), ready(0)));
    SHOW((watch(EPOLL_CTL_MOD, ends[0], EPOLLIN), ready(0)));
    int copy = dup(ends[0]);
    SHOW((close(ends[0]), close(ends[1]), ready(0)));
    SHOW((close(copy), ready(0)));
}

static void nested_epolls(void) {
    int inner = epoll_create1(0), middle = epoll_create1(0), outer = epoll_create1(0);
    pipe(ends);
    epoll = inner, watch(EPOLL_CTL_ADD, ends[0], EPOLLIN);
    SHOW((epoll = middle, watch(EPOLL_CTL_ADD, inner, EPOLLIN)));
    SHOW((epoll = outer, watch(EPOLL_CTL_ADD, middle, EPOLLIN)));
    SHOW((write(ends[1], "x", 1), ready(-1)));
    SHOW((epoll = inner, watch(EPOLL_CTL_ADD, outer, EPOLLIN)));
}

int main(void) {
    begin();
    RUN(counters), RUN(pipes), RUN(selecting), RUN(epolling), RUN(nested_epolls), RUN(named_pipes);
    return done();
}
