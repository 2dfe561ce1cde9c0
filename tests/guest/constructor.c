/* A plug-in that multiplies while `dlopen` holds the dynamic linker's lock. */
#include "guest.h"

__attribute__((constructor)) static void set_up(void) { guest_start(); }
