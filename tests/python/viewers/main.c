/* Built with -O0, so each marked line runs as often as reading it says. */
int classify(int n);

static volatile int sink;

/* Its loop goes back to its first instruction, which is no new entry. */
__attribute__((optimize("O1"), noipa)) void countdown(int n)
{
    __asm__ volatile("1: subs %w0, %w0, 1\n"
                     "   b.ne 1b"
                     : "+r"(n) : : "cc");
}

static void work(int n)
{
    sink = classify(n); /* runs 300 */
}

void unused(int n)
{
    if (n) /* runs 0 */
        sink = 0; /* runs 0 */
}

int main(void)
{
    for (int n = 0; n < 300; n++)
        work(n); /* runs 300 */
    countdown(50); /* runs 1 */
    return 0;
}
