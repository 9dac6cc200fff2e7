/* The program in perf.data: a stack machine and a sort, with no C library.
 * `demo` runs the machine and `demo sort` the sort. */

enum { SYS_WRITE = 64, SYS_EXIT = 93 };

static long system_call(long number, long a, long b, long c)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}

static void print_number(unsigned long number)
{
    char text[24];
    char *end = text + sizeof text, *start = end;
    *--start = '\n';
    do
        *--start = '0' + number % 10;
    while (number /= 10);
    system_call(SYS_WRITE, 1, (long)start, end - start);
}

static long fibonacci(long n)
{
    if (n < 2)
        return n;
    return fibonacci(n - 1) + fibonacci(n - 2);
}

enum opcode { PUSH, COPY, DROP, ADD, SUBTRACT, FIBONACCI, PRINT, JUMP_UNLESS_ZERO, HALT };

/* Prints the Fibonacci numbers from the 16th down to the first. */
static const unsigned char countdown[] = {
    PUSH, 16, COPY, FIBONACCI, PRINT, PUSH, 1, SUBTRACT, COPY, JUMP_UNLESS_ZERO, 2, DROP, HALT,
};

static void interpret(const unsigned char *program)
{
    long stack[8], *top = stack;
    for (const unsigned char *next = program;;) {
        switch (*next++) {
        case PUSH:
            *++top = *next++;
            break;
        case COPY:
            top[1] = top[0];
            top++;
            break;
        case DROP:
            top--;
            break;
        case ADD:
            top--;
            top[0] += top[1];
            break;
        case SUBTRACT:
            top--;
            top[0] -= top[1];
            break;
        case FIBONACCI:
            *top = fibonacci(*top);
            break;
        case PRINT:
            print_number(*top--);
            break;
        case JUMP_UNLESS_ZERO:
            next = *top-- ? program + *next : next + 1;
            break;
        case HALT:
            return;
        }
    }
}

typedef int comparison(unsigned, unsigned);

static int ascending(unsigned a, unsigned b)
{
    return a < b;
}

static void swap(unsigned *a, unsigned *b)
{
    unsigned first = *a;
    *a = *b;
    *b = first;
}

static void quicksort(unsigned *values, long count, comparison *before)
{
    if (count < 2)
        return;
    long split = 0;
    for (long i = 0; i < count - 1; i++)
        if (before(values[i], values[count - 1]))
            swap(&values[i], &values[split++]);
    swap(&values[split], &values[count - 1]);
    quicksort(values, split, before);
    quicksort(values + split + 1, count - split - 1, before);
}

static void print_median(void)
{
    enum { COUNT = 1000 };
    unsigned values[COUNT], state = 1;
    for (long i = 0; i < COUNT; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = state >> 16;
    }
    quicksort(values, COUNT, ascending);
    print_number(values[COUNT / 2]);
}

void run(long argument_count)
{
    if (argument_count > 1)
        print_median();
    else
        interpret(countdown);
    system_call(SYS_EXIT, 0, 0, 0);
}

__asm__(".text\n"
        ".global _start\n"
        ".type _start, %function\n"
        "_start:\n"
        "    ldr x0, [sp]\n"
        "    bl run\n"
        ".size _start, . - _start\n");
