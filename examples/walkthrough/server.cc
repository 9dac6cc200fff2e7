// The program of docs/walkthrough.md. It counts the visits to each URL, and prints what work that
// took, so that a profile can be checked against it.

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

// A search starts at a multiple of this many slots.
#ifndef GROUP
#define GROUP 1
#endif

struct {
    long requests, bytes_hashed, slots_probed, request_that_grew;
} counters;

static std::uint64_t hash_of(std::string_view key) {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (unsigned char byte : key) {
        hash = (hash ^ byte) * 0x100000001b3;
        ++counters.bytes_hashed;
    }
    return hash ^ hash >> 32;
}

template <class Value> class Table {
  public:
    Value &operator[](std::string_view key) {
        if (used == slots.size() * 3 / 4)
            grow();
        std::uint64_t hash = hash_of(key);
        Slot &slot = probe(hash);
        used += slot.hash == 0;
        slot.hash = hash;
        return slot.value;
    }

  private:
    struct Slot {
        std::uint64_t hash;
        Value value;
    };

    Slot &probe(std::uint64_t hash) {
        for (std::size_t index = hash / GROUP * GROUP;; ++index) {
            ++counters.slots_probed;
            Slot &slot = slots[index & (slots.size() - 1)];
            if (slot.hash == hash || slot.hash == 0)
                return slot;
        }
    }

    [[gnu::noinline]] void grow() {
        std::vector<Slot> old(2 * slots.size());
        old.swap(slots);
        for (const Slot &slot : old)
            if (slot.hash != 0)
                probe(slot.hash) = slot;
        counters.request_that_grew = counters.requests;
    }

    std::vector<Slot> slots = std::vector<Slot>(1024);
    std::size_t used = 0;
};

[[gnu::noinline]] std::string_view url_of(std::string_view request) {
    request.remove_prefix(request.find(' ') + 1);
    return request.substr(0, request.find(' '));
}

[[gnu::noinline]] long handle(Table<long> &visits, std::string_view request) {
    ++counters.requests;
    return ++visits[url_of(request)];
}

int main() {
    Table<long> visits;
    std::string request = "GET /catalogue/garden/tools/spades-and-forks/items?page=000 HTTP/1.1";
    std::size_t digits = request.find("000");
    for (int number = 0; number < 1000; ++number) {
        int page = number * 7 % 900;
        request[digits] = '0' + page / 100;
        request[digits + 1] = '0' + page / 10 % 10;
        request[digits + 2] = '0' + page % 10;
        handle(visits, request);
    }
    std::printf("%ld requests, %ld bytes hashed, %ld slots probed; request %ld grew the table\n",
                counters.requests, counters.bytes_hashed, counters.slots_probed,
                counters.request_that_grew);
}
