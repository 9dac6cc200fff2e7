/* The hot code of the example. Every count below follows from the loop's bounds. */

#define ROUNDS 300

__attribute__((noinline)) static unsigned rare(unsigned value) {
    return value * 31 + 7;
}

__attribute__((noinline)) unsigned never_runs(unsigned value) {
    return value / 3;
}

__attribute__((noinline)) unsigned churn(unsigned value) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (round % 100 == 0)
            value = rare(value); /* three rounds of each call */
        value = value * 1103515245 + round;
        value ^= value >> 13; /* every round */
    }
    return value;
}
