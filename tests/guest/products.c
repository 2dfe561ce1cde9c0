/* Usage: products [N...]   Starts, and then makes a product of each size. */
#include <stdio.h>

#include "guest.h"

int main(int argc, char** argv) {
  guest_start();
  for (int i = 1; i < argc; ++i) guest_product((int)strtol(argv[i], NULL, 10));
  puts("right");
  return 0;
}
