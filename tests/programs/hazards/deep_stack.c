/* Allocates deeper than the stack depth limit. */
#include "hazard.h"

static void descend(int depth) {
    if (depth > 0) {
        descend(depth - 1);
    } else {
        mark();
    }
}

int main(void) { descend(5000); }
