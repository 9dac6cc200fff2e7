/* Built with -O0, as a shared library. */
static int small(int n)
{
    return n + 1; /* runs 100 */
}

int classify(int n)
{
    if (n < 100) /* runs 300 */
        return small(n); /* runs 100 */
    return 0; /* runs 200 */
}
