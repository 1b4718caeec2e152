/* The FaceRec case of the MemProf paper: threads on every socket read one matrix that never
 * changes. With --fixed, each socket has its own copy. */
#include "example.h"

#define CELLS (8 << 20)

static int fixed;
static double *matrix;

static double *load_matrix(void) {
    double *cells = malloc(CELLS * sizeof *cells);
    for (size_t i = 0; i < CELLS; i++) cells[i] = i;
    return cells;
}

static void *recognise(void *socket) {
    run_on_socket((intptr_t)socket);
    const double *cells = fixed ? load_matrix() : matrix;
    uint64_t seed = (intptr_t)socket;
    double score = 0;
    FOR_SECONDS(1) {
        for (int i = 0; i < 100000; i++) score += cells[random_below(&seed, CELLS)];
    }
    return (void *)(intptr_t)score;
}

int main(int argc, char **argv) {
    fixed = wants_fixed_form(argc, argv);
    run_on_socket(0);
    if (!fixed) matrix = load_matrix();
    on_each_socket(recognise);
}
