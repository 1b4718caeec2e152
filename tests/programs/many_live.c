/* Allocates as many blocks as its argument says, and frees none. */
#include "common.h"

int main(int argc, char **argv) {
    for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left--) KEEP(malloc(24));
}
