// Tries one thing, and exits 0 if it worked.
#include "guest.h"
#include <stddef.h>

static int attempt(const char *verb, const char *what) {
    if (strcmp(verb, "read") == 0) return open(what, O_RDONLY);
    if (strcmp(verb, "write") == 0) return open(what, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (strcmp(verb, "truncate") == 0) return truncate(what, 0);
    if (strcmp(verb, "remove") == 0) return unlink(what);
    if (strcmp(verb, "descriptor") == 0) return fcntl(atoi(what), F_GETFD);
    if (strcmp(verb, "tcp") == 0) {
        struct sockaddr_in to = {AF_INET, htons(atoi(what)), {htonl(INADDR_LOOPBACK)}};
        return connect(socket(AF_INET, SOCK_STREAM, 0), &to, sizeof to);
    }
    int abstract = strcmp(verb, "abstract") == 0;
    if (!abstract && strcmp(verb, "unix") != 0) abort();
    struct sockaddr_un to = {AF_UNIX};
    strncpy(to.sun_path + abstract, what, sizeof to.sun_path - 2);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + abstract + strlen(what);
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), &to, size);
}

int main(int count, char **words) {
    if (attempt(words[1], words[2]) >= 0) return 0;
    puts(strerrorname_np(errno));
    return 1;
}
