/* Built twice, so that two libraries of the same layout can be loaded at one address in turn. */
#include <stdlib.h>

#ifdef SECOND
#define SITE second_site
#define BYTES 40002
#else
#define SITE first_site
#define BYTES 40001
#endif

__thread char thread_local_bytes[200];

static void SITE(void) { free(malloc(BYTES)); }

void run(void) {
    thread_local_bytes[0]++;
    SITE();
}

void release(void *block) { free(block); }
