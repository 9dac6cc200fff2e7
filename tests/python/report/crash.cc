// Follows a list past its end. The tests expect the backtrace that the comments give.

struct Node {
    Node *next;
    volatile int value;
};

static inline int value_of(const Node *node) {
    return node->value; // frame 0 value_of
}

[[gnu::noinline]] int sum(const Node *node, int count) {
    int total = 0;
    for (; count > 0; --count, node = node->next)
        total += value_of(node); // frame 0 sum
    return total;
}

static inline int average(const Node *node, int count) {
    return sum(node, count) / count; // frame 1 average
}

Node last{nullptr, 2}, first{&last, 1};

int main(int count, char **) {
    return average(&first, count + 2) + 1; // frame 1 main
}
