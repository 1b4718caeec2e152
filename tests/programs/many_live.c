/* Allocates as many blocks as its argument says, and frees none. */
#include "common.h"

int main(int argc, char **argv) {
    long blocks = argc > 1 ? atol(argv[1]) : 0;
    for (long i = 0; i < blocks; i++) KEEP(malloc(24));
}
