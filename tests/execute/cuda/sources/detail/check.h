// Host code in a header.
#pragma once
#include <cstdio>
#include <cstdlib>

#define CHECK(call) stop_unless(call, __LINE__)
inline void stop_unless(int status, int line) {
  if (status) fprintf(stderr, "line %d\n", line), exit(1);
}
