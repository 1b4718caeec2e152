// Blocks whose names and types are known, held in the ways that C++ programs hold them.
//
// The argument is the milliseconds for which each loop is run.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#define KEPT __attribute__((noinline))

namespace sim {
struct Tagged {
    long tag;
};
struct Body : Tagged {
    double mass;
    std::atomic<long> visits;
    char name[232];
};

struct World {
    std::vector<Body> bodies;
    std::unique_ptr<int[]> owners;
    std::vector<std::vector<short>> rows;

    KEPT explicit World(size_t count) : bodies(count), owners(new int[count]()), rows(10) {
        for (auto &row : rows) row.resize(3001);
    }
};
}  // namespace sim

// A container of the project's own, which is a template.
template <class T> struct Buffer {
    T *data;
    explicit Buffer(size_t count) : data(new T[count]()) {}
    ~Buffer() { delete[] data; }
};

// One that is not, and that is never inlined.
struct Matrix {
    double *cells;
    KEPT explicit Matrix(size_t count) : cells(new double[count]()) {}
};

// An array of these has its length before it.
struct Cell {
    int age = 0, weight = 0;
    KEPT ~Cell() { asm volatile(""); }
};

std::vector<long> totals;
static std::chrono::milliseconds length;

template <class Work> void repeat(Work work) {
    for (auto end = std::chrono::steady_clock::now() + length; std::chrono::steady_clock::now() < end;) work();
}

KEPT double sum_of_masses(const sim::World &world) {
    double sum = 0;
    for (const sim::Body &body : world.bodies) sum += body.mass;
    return sum;
}

KEPT void add_weight(Cell *cells, size_t count, unsigned long seed) {
    for (size_t step = 0; step < count; step++) {
        seed = seed * 6364136223846793005 + 1;
        cells[(seed >> 33) % count].weight++;
    }
}

KEPT double blend(size_t count) {
    Buffer<float> scores(count);
    Buffer<float> contributions(count + 1);
    std::vector<unsigned> ranks(count + 2);
    double sum = 0;
    for (size_t i = 0; i < count; i++) scores.data[i] = i, contributions.data[i] = count, ranks[i] = i;
    for (size_t i = 0; i < count; i++) sum += scores.data[i] * contributions.data[ranks[count - 1 - i]];
    return sum;
}

int main(int count, char **words) {
    length = std::chrono::milliseconds(count > 1 ? atoi(words[1]) : 0);
    sim::World world(400009);
    Matrix left(10007);
    Matrix right(10009);
    totals.resize(20011);
    Cell *colony = new Cell[500009];

    double sum = blend(100001 + count) + left.cells[count] + right.cells[count];
    repeat([&] {
        asm volatile("" ::: "memory");
        sum += sum_of_masses(world);
    });
    repeat([&] { add_weight(colony, 500009, rand()); });
    delete[] colony;
    printf("%g\n", sum);
}
