/* Allocates deeper than the stack depth limit. */
#include "hazard.h"

static void descend(int depth) { depth ? descend(depth - 1) : mark(); }

int main(void) { descend(5000); }
