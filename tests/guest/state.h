/* What test_differential.py compares between runs. */
#ifndef TESSERA_TESTS_STATE_H
#define TESSERA_TESTS_STATE_H

void print_state(void);

#endif
