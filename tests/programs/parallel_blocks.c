/* Allocates inside a parallel region. The tests build it for each OpenMP runtime. */
#include <omp.h>
#include <stdlib.h>

void *volatile escaped;

int main(void) {
#pragma omp parallel num_threads(2)
    escaped = malloc(40009);
    escaped = omp_alloc(900001, omp_default_mem_alloc);
}
