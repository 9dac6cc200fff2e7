/* Built with -O0, so each marked line runs as often as reading it says. */
int classify(int n);

static volatile int sink;

void countdown(int n);
/* Its loop goes back to its first instruction, which is no new entry. */
__asm__(".text\n"
        ".type countdown, %function\n"
        "countdown:\n"
        "    .loc 1 12\n"
        "    subs w0, w0, 1\n"
        "    b.ne countdown\n"
        "    ret\n"
        ".size countdown, . - countdown\n");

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
