/* `choose` goes one way for one caller and the other way for another, and counts what it did. */
#include <stdio.h>

#define APART __attribute__((noinline))
/* Keeps the call before it from becoming a tail call. */
#define STAY __asm__ volatile("")

enum { EAST, WEST, NORTH, DEEP, CALLERS };
static volatile long lefts[CALLERS], rights[CALLERS], depth;

APART void left(int caller) { lefts[caller]++; }
APART void right(int caller) { rights[caller]++; }

APART void choose(int caller, int way) {
    if (way)
        left(caller);
    else
        right(caller);
    STAY;
}

APART void east(void) {
    for (int i = 0; i < 3000; i++) choose(EAST, i % 100);
}

APART void west(void) {
    for (int i = 0; i < 5000; i++) choose(WEST, i % 100 == 0);
}

APART void relay(int way) { choose(NORTH, way); }

APART void north(void) {
    for (int i = 0; i < 700; i++) relay(i % 7);
}

APART void deep(int levels) {
    if (levels) deep(levels - 1);
    choose(DEEP, levels % 4);
    STAY;
}

int main(void) {
    east();
    west();
    north();
    depth = 40;
    deep(depth);
    const char *names[] = {"east", "west", "north", "deep"};
    for (int i = 0; i < CALLERS; i++) printf("%s %ld %ld\n", names[i], lefts[i], rights[i]);
}
