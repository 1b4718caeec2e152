/* Built with AddressSanitizer, which wants to be the first library. */
#include "hazard.h"

int main(void) {
    spin();
    mark();
}
