// Needs no library, so that it builds for A64, A32 and T32. With -DHOSTED, libc starts it.
volatile int sink;
volatile float level;

template <int N> __attribute__((noinline)) void work() {
    sink = sink + N;
    for (int i = 0; i < N; i++)
        level = level * 0.5f + sink;
}

static inline __attribute__((always_inline)) void bump(int by) {
    sink = sink ^ by;
    if (by & 1)
        sink = sink + 3;
}

__attribute__((noinline)) void once(int i) {
    bump(i);
}

__attribute__((noinline)) void twice_on_one_line(int i) {
    bump(i); bump(i + 1);
}

__attribute__((noinline)) void unused(int i) {
    bump(i);
}

__attribute__((cold, noinline)) void complain() {
    sink = 0;
}

__attribute__((noinline)) int partly_cold(int i) {
    if (i == 7 || i == 50) { complain(); sink = i; complain(); }
    return sink > i ? i : sink - 0x12345678;
}

#ifdef __arm__
__attribute__((target("arm")))
#endif
__attribute__((noinline)) int pick(int i) {
    switch (i & 7) {
    case 0: return sink;
    case 1: sink = 9; return 4;
    case 2: work<1>(); return 2;
    case 3: level = 2; return i;
    case 4: return sink * sink;
    default: return 0;
    }
}

void (*volatile handlers[4])(int) = {once, once, once, twice_on_one_line};

__attribute__((noinline)) int main() {
    for (int i = 0; i < 100; i++) {
        work<1>();
        work<2>();
        work<3>();
        handlers[i & 3](i);
        sink = partly_cold(i) + pick(i);
        if (i > 1000)
            unused(i);
    }
    return 0;
}

#ifndef HOSTED
extern "C" int start_main() asm("main");

extern "C" void _start() {
    start_main();
#ifdef __arm__
    asm volatile("mov r0, #0; mov r7, #1; svc #0");
#else
    asm volatile("mov x0, #0; mov x8, #93; svc #0");
#endif
}
#endif
