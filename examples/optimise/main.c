/* Prints a checksum, so that an optimised build can be compared with the first. */

#include <stdio.h>

#define CALLS 50

unsigned churn(unsigned value);
unsigned never_runs(unsigned value);

int main(int argc, char **argv) {
    unsigned value = argc;
    for (int call = 0; call < CALLS; call++)
        value = churn(value);
    if (argc > 1)
        value = never_runs(value + argv[1][0]);
    printf("%u\n", value);
    return 0;
}
