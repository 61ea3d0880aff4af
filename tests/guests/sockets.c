#include "guest.h"
#include <netinet/tcp.h>

typedef struct sockaddr_in Inet;

static char bytes[1 << 16];
static int listener, client, server;
static Inet address;

static int bound(int type, Inet *name) {
    int fd = socket(AF_INET, type, 0);
    *name = (Inet){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    bind(fd, name, sizeof *name), getsockname(fd, name, &(socklen_t){sizeof *name});
    return fd;
}

static int option(int fd, int level, int name) {
    int value;
    return getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) < 0 ? -1 : value;
}

static void pair(void) {
    client = socket(AF_INET, SOCK_STREAM, 0);
    connect(client, &address, sizeof address);
    server = accept(listener, NULL, NULL);
}

static void connecting(void) {
    listener = bound(SOCK_STREAM, &address);
    client = socket(AF_INET, SOCK_STREAM, 0);
    SHOW(bind(client, &address, sizeof address));
    SHOW(recv(client, bytes, 1, 0));
    SHOW(connect(client, &address, sizeof address));
    client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    SHOW(connect(client, &address, sizeof address));
    SHOW(poll_one(client, POLLOUT, -1));
    SHOW(option(client, SOL_SOCKET, SO_ERROR));
    SHOW(option(client, SOL_SOCKET, SO_ERROR));

    SHOW(accept(listener, NULL, NULL));
    SHOW(listen(listener, 8));
    client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    SHOW(connect(client, &address, sizeof address));
    SHOW(poll_one(client, POLLOUT, -1));
    SHOW(option(client, SOL_SOCKET, SO_ERROR));
    SHOW(connect(client, &address, sizeof address));
    SHOW(connect(client, &address, sizeof address));
    SHOW(poll_one(listener, POLLIN, -1));
    Inet seen, own;
    socklen_t size = sizeof seen;
    server = accept4(listener, &seen, &size, SOCK_NONBLOCK);
    SHOW((getsockname(client, &own, &size), memcmp(&seen, &own, size)));
    SHOW((getpeername(client, &seen, &size), memcmp(&seen, &address, size)));
    SHOW(read(server, bytes, 1));
    SHOW(setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    SHOW(option(server, IPPROTO_TCP, TCP_NODELAY));
    SHOW(option(server, SOL_SOCKET, SO_TYPE));
}

static void half_close(void) {
    pair();
    SHOW(send(client, "hello", 5, 0));
    SHOW(shutdown(client, SHUT_WR));
    SHOW(send(client, "x", 1, MSG_NOSIGNAL));
    SHOW(poll_one(server, POLLRDHUP, -1));
    SHOW(recv(server, bytes, 2, MSG_PEEK));
    SHOW(recv(server, bytes, 100, MSG_WAITALL));
    SHOW(recv(server, bytes, 100, 0));
    SHOW(send(server, "bye", 3, 0));
    close(server);
    SHOW(poll_one(client, 0, -1));
    SHOW(recv(client, bytes, 100, 0));
    SHOW(recv(client, bytes, 100, 0));
}

static void resets(void) {
    pair();
    send(client, "unread", 6, 0), poll_one(server, POLLIN, -1), close(server);
    SHOW(recv(client, bytes, 1, 0));
    SHOW(recv(client, bytes, 1, 0));
    SHOW(send(client, "x", 1, MSG_NOSIGNAL));
    pair();
    setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(server);
    SHOW(poll_one(client, 0, -1));
    SHOW(send(client, "x", 1, MSG_NOSIGNAL));
    SHOW(shutdown(client, SHUT_RDWR));
    pair(), close(server);
    SHOW(recv(client, bytes, 1, 0));
    SHOW(send(client, "x", 1, MSG_NOSIGNAL));
    SHOW(poll_one(client, 0, -1));
    SHOW(send(client, "x", 1, MSG_NOSIGNAL));
}

static void large_transfers(void) {
    pair();
    pthread_t writer = start(pour, client);
    SHOW(drain(server));
    SHOW(join(writer));

    pair();
    int epoll = epoll_create1(0);
    struct epoll_event event = {EPOLLOUT | EPOLLET};
    long unread = 0;
    for (long sent; (sent = send(client, bytes, sizeof bytes, MSG_DONTWAIT)) > 0;) unread += sent;
    SHOW(unread > 0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, client, &event);
    while (unread > 0) unread -= read(server, bytes, sizeof bytes);
    SHOW((epoll_wait(epoll, &event, 1, -1), event.events));
}

static void timeouts(void) {
    struct timeval limit = {0, 20000};
    long began = millis();
    pair();
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    SHOW(recv(client, bytes, 1, 0));
    SHOW(millis() - began >= 10);
    SHOW(accept(listener, NULL, NULL));
    long sent;
    while ((sent = send(client, bytes, sizeof bytes, 0)) > 0) {}
    show("send to a full connection", sent);
}

static void datagrams(void) {
    Inet a, b, c, from;
    int first = bound(SOCK_DGRAM, &a), second = bound(SOCK_DGRAM, &b);
    int third = bound(SOCK_DGRAM, &c);
    socklen_t size = sizeof from;
    SHOW(send(first, "x", 1, 0));
    SHOW(sendto(first, bytes, sizeof bytes, 0, &b, sizeof b));
    SHOW(sendto(first, "hello", 5, 0, &b, sizeof b));
    SHOW(recv(second, bytes, 2, MSG_PEEK | MSG_TRUNC));
    SHOW(recvfrom(second, bytes, 2, 0, &from, &size));
    SHOW(memcmp(&from, &a, size));
    SHOW(sendto(first, "", 0, 0, &b, sizeof b));
    SHOW(recv(second, bytes, 9, 0));
    SHOW(recv(second, bytes, 9, MSG_DONTWAIT));
    // A connected socket turns all other senders away.
    connect(second, &a, sizeof a), connect(third, &b, sizeof b);
    SHOW(send(third, "x", 1, 0));
    SHOW(recv(third, bytes, 1, 0));
}

static void unix_streams(void) {
    struct sockaddr_un name = {AF_UNIX, "socket"}, seen;
    struct stat status;
    socklen_t size = sizeof seen;
    listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    SHOW(connect(client, &name, sizeof name));
    SHOW(bind(listener, &name, sizeof name));
    SHOW(bind(client, &name, sizeof name));
    SHOW((stat("socket", &status), S_ISSOCK(status.st_mode)));
    SHOW(connect(client, &name, sizeof name));
    listen(listener, 8);
    SHOW(connect(client, &name, sizeof name));
    SHOW((getpeername(client, &seen, &size), size));
    server = accept(listener, NULL, NULL);
    pthread_t writer = start(pour, client);
    SHOW(drain(server));
    SHOW(join(writer));
    SHOW(poll_one(server, POLLIN | POLLOUT, 0));
    SHOW(send(server, "x", 1, MSG_NOSIGNAL));
    SHOW(shutdown(server, SHUT_RDWR));
    close(listener);
    SHOW(connect(socket(AF_UNIX, SOCK_STREAM, 0), &name, sizeof name));
}

static void *send_many(void *fd) {
    for (int i = 0; i < 3000; i++) send((long)fd, &i, sizeof i, 0);
    return NULL;
}

static void unix_datagrams(void) {
    int ends[2], in_order = 0;
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    send(ends[0], "ab", 2, 0), send(ends[0], "cde", 3, 0);
    SHOW(recv(ends[1], bytes, 9, 0));
    SHOW(recv(ends[1], bytes, 9, 0));
    // Unlike UDP they are never dropped: the sender waits.
    pthread_t sender = start(send_many, ends[0]);
    usleep(50000);
    for (int i = 0, got; i < 3000; i++) in_order += recv(ends[1], &got, 4, 0) == 4 && got == i;
    SHOW(in_order);
    join(sender), close(ends[1]);
    SHOW(send(ends[0], "x", 1, 0));
}

int main(void) {
    begin();
    RUN(connecting), RUN(half_close), RUN(resets), RUN(large_transfers), RUN(timeouts);
    RUN(datagrams), RUN(unix_streams), RUN(unix_datagrams);
    return done();
}
