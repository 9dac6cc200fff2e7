// With an argument, `stir` does three times the work, and `extra` is called.

#include <algorithm>
#include <map>
#include <string>

volatile long sink;

[[gnu::always_inline]] inline void stir(long rounds) {
    for (long round = 0; round < rounds; ++round) // stir's loop
        sink = sink * 31 + round;                 // stir's body
}

[[gnu::noinline]] void leaf() { sink = 1; }

[[gnu::always_inline]] inline void relay() {
    leaf(); // relay's call
    sink = 2;
}

[[gnu::noipa]] void once(long rounds) {
    stir(rounds);
    relay();
}

[[gnu::always_inline]] inline void shake(long rounds) {
    for (long round = 0; round < rounds; ++round)
        sink = sink ^ round;
}

// Only its call from `busy` reaches `shake`, which the summary tables cannot show.
[[gnu::noipa]] void twice(long rounds) {
    shake(rounds);
    sink = 3;
}

[[gnu::noipa]] void busy() { twice(200), sink = 4; }
[[gnu::noipa]] void idle() { twice(0), sink = 5; }
[[gnu::noipa]] void extra() { sink = 6; }

template <class Tag> [[gnu::noipa]] long spaces(const char *text, long length) {
    return std::count(text, text + length, ' '); // the library's loop
}

char text[500];

int main(int argc, char **) {
    once(argc > 1 ? 3000 : 1000);
    busy();
    idle();
    sink = spaces<std::map<std::string, std::string>>(text, sizeof text);
    if (argc > 1)
        extra();
}
