// Prints the order in which four threads got their turns.
#include "guest.h"

static void *speak(void *letter) {
    for (int i = 0; i < 20; i++) write(1, &letter, 1);
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = start(speak, 'a' + i);
    for (int i = 0; i < 4; i++) join(threads[i]);
}
