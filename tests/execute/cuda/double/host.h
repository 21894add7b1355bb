// Enough of CUDA C to run a kernel on the host.
//
// Threads that meet at a barrier or shuffle run as fibres. Nothing else is in step: each thread
// runs as far ahead as it may, and blocks run from the last to the first.
#include <math.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __shared__ static __attribute__((section("shared_memory")))

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
static const int warpSize = 32;
extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));

namespace host {

enum State { UNSTARTED, RUNNING, AT_BLOCK, AT_WARP, RELEASED, DONE };
enum Fault { NONE, DEADLOCK, NOT_IN_MASK };
const int MAX_THREADS = 1024, STACK = 64 * 1024, JUNK = 0xFF;

struct Fibre { jmp_buf context; Fibre* next_idle; };
struct Thread { State state; Fibre* fibre; unsigned mask; int source; uint64_t offered, taken; };

alignas(16) static char dynamic_shared[256 * 1024];
static Thread threads[MAX_THREADS];
static Fibre *running, *idle;
static jmp_buf scheduler;
static unsigned started, me, count;  // A thread's place in its block, and their number.
static Fault fault;
static void (*body)(void**);
static void** arguments;

static dim3 place(size_t index, dim3 size) {
  return {unsigned(index % size.x), unsigned(index / size.x % size.y),
          unsigned(index / size.x / size.y)};
}

static unsigned become(unsigned thread) { return threadIdx = place(thread, blockDim), me = thread; }

// _setjmp, because swapcontext makes a system call for every switch.
__attribute__((noinline)) static void switch_to(jmp_buf from, jmp_buf to) {
  if (!_setjmp(from)) _longjmp(to, 1);
}

static void work() {
  for (Fibre* self = running;;) {
    while (started < count) {
      Thread& thread = threads[become(started++)];
      thread.state = RUNNING, thread.fibre = self;
      body(arguments);
      thread.state = DONE;
    }
    self->next_idle = idle, idle = self;
    switch_to(self->context, scheduler);
  }
}

__attribute__((noinline)) static void start_more_threads() {
  if (idle) {
    running = idle, idle = idle->next_idle;
    return switch_to(scheduler, running->context);
  }
  static ucontext_t fresh;
  running = (Fibre*)malloc(sizeof(Fibre));
  getcontext(&fresh);
  fresh.uc_stack.ss_sp = malloc(STACK), fresh.uc_stack.ss_size = STACK;
  makecontext(&fresh, work, 0);
  if (!_setjmp(scheduler)) setcontext(&fresh);
}

static void wait(State state) {
  Thread& thread = threads[me];
  thread.state = state;
  switch_to(thread.fibre->context, scheduler);
}

// Lets the lanes of a mask go once all that are alive have come with that same mask.
static bool release_warp(unsigned first, unsigned mask) {
  auto named = [&](unsigned lane) { return mask >> lane & 1 && first + lane < count; };
  Thread* warp = threads + first;
  for (unsigned lane = 0; lane < 32; ++lane) {
    if (!named(lane) || warp[lane].state == DONE) continue;
    if (warp[lane].state != AT_WARP || warp[lane].mask != mask) return false;
  }
  for (unsigned lane = 0; lane < 32; ++lane) {
    if (!named(lane) || warp[lane].state == DONE) continue;
    const int source = warp[lane].source;
    const bool present = named(source) && warp[source].state != DONE;
    warp[lane].taken = present ? warp[source].offered : ~0ull;
    warp[lane].state = RELEASED;
  }
  return true;
}

static void run_block() {
  for (unsigned t = 0; t < count; ++t) threads[t].state = UNSTARTED;
  for (started = 0; started < count;) start_more_threads();
  while (!fault) {
    unsigned alive = 0, at_block = 0, moved = 0;
    for (unsigned t = 0; t < count; ++t) {
      Thread& thread = threads[t];
      if (thread.state == AT_WARP) release_warp(t - t % 32, thread.mask);
      if (thread.state == RELEASED) {
        thread.state = RUNNING, become(t), ++moved;
        switch_to(scheduler, thread.fibre->context);
      }
      alive += thread.state != DONE, at_block += thread.state == AT_BLOCK;
    }
    if (!alive) return;
    if (at_block == alive) {
      for (unsigned t = 0; t < count; ++t) {
        if (threads[t].state == AT_BLOCK) threads[t].state = RELEASED;
      }
    } else if (!moved) {
      fault = DEADLOCK;
    }
  }
}

template <class T> T shuffle(unsigned mask, T value, int source) {
  Thread& thread = threads[me];
  if (!(mask >> me % 32 & 1)) fault = NOT_IN_MASK;
  thread.mask = mask, thread.source = source;
  memcpy(&thread.offered, &value, sizeof value);
  wait(AT_WARP);
  memcpy(&value, &thread.taken, sizeof value);
  return value;
}

// The compiler's own view of a parameter: NumPy's kind, then a size. Capitals mark pointers.
template <class T> char* describe(char* out) {
  using Item = std::remove_cv_t<std::remove_pointer_t<T>>;
  char kind = std::is_same_v<Item, bool> ? 'b' : std::is_floating_point_v<Item> ? 'f'
      : std::is_unsigned_v<Item> ? 'u' : std::is_integral_v<Item> ? 'i' : 'v';
  *out++ = std::is_pointer_v<T> ? kind - 'a' + 'A' : kind;
  *out++ = sizeof(std::conditional_t<std::is_void_v<Item>, char, Item>);
  return out;
}

template <class... Ts> int describe_all(void (*)(Ts...), char* out) {
  ((out = describe<Ts>(out)), ...);
  return sizeof...(Ts);
}

template <class... Ts, size_t... Is>
void call(void (*kernel)(Ts...), void** given, std::index_sequence<Is...>) {
  kernel(*(Ts*)given[Is]...);
}

template <class... Ts> void call(void (*kernel)(Ts...), void** given) {
  call(kernel, given, std::index_sequence_for<Ts...>());
}

static int launch(void (*kernel)(void**), const dim3* sizes, int shared, void** given) {
  body = kernel, arguments = given, fault = NONE;
  gridDim = sizes[0], blockDim = sizes[1], count = blockDim.x * blockDim.y * blockDim.z;
  for (size_t left = size_t(gridDim.x) * gridDim.y * gridDim.z; left && !fault; --left) {
    blockIdx = place(left - 1, gridDim);
    memset(dynamic_shared, JUNK, shared);
    for (char* byte = __start_shared_memory; byte < __stop_shared_memory; ++byte) *byte = JUNK;
    run_block();
  }
  return fault;
}

}  // namespace host

static void __syncthreads() { host::wait(host::AT_BLOCK); }
static void __syncwarp(unsigned mask = ~0u) { host::shuffle(mask, 0, host::me % 32); }
template <class T> T __shfl_sync(unsigned mask, T value, int lane) {
  return host::shuffle(mask, value, lane % 32);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta) {
  const unsigned lane = host::me % 32;
  return host::shuffle(mask, value, lane + delta < 32 ? lane + delta : lane);
}
template <class T> T atomicAdd(T* address, std::common_type_t<T> value) {
  return std::exchange(*address, *address + value);
}

#define EXPORT_VARIABLE(id, ...)                  \
  extern "C" {                                    \
  void* variable_##id = (void*)&__VA_ARGS__;      \
  size_t size_##id = sizeof(__VA_ARGS__);         \
  }

#define EXPORT_KERNEL(id, ...)                                                              \
  extern "C" int describe_##id(char* out) { return host::describe_all(__VA_ARGS__, out); }  \
  extern "C" int launch_##id(const dim3* sizes, int shared, void** given) {                 \
    return host::launch([](void** a) { host::call(__VA_ARGS__, a); }, sizes, shared, given); \
  }
