// The everyday calls of the CUDA runtime, for a machine with no GPU. A thread stands in for each
// stream, as on dse's cpu backend. Work on the default stream is done at once. Priorities are
// ignored.
#pragma once
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <set>
#include <thread>

#define __host__
#define __device__
enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorNotReady = 600,
};
enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};
constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1;
constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2;
constexpr unsigned cudaHostAllocDefault = 0, cudaHostRegisterDefault = 0;
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;

struct CUevent_st {
  std::shared_future<std::chrono::steady_clock::time_point> reached;
};

struct CUstream_st {
  const bool blocking;  // The default stream waits for it.
  std::mutex guard;
  std::condition_variable changed;
  // The front one is running. An empty function ends the thread.
  std::deque<std::function<void()>> queue;
  std::thread thread{[this] { run(); }};

  explicit CUstream_st(bool blocking) : blocking(blocking) {}

  void run() {
    std::unique_lock lock(guard);
    for (;;) {
      changed.wait(lock, [this] { return !queue.empty(); });
      const auto work = std::move(queue.front());
      if (!work) return;
      lock.unlock();
      work();
      lock.lock();
      queue.pop_front();
      changed.notify_all();
    }
  }

  void drain() {
    std::unique_lock lock(guard);
    changed.wait(lock, [this] { return queue.empty(); });
  }
};

namespace host {
inline std::set<cudaStream_t> streams;

// What a launch comes to.
inline cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  if (stream) {
    std::lock_guard lock(stream->guard);
    stream->queue.push_back(std::move(work));
    stream->changed.notify_all();
  } else {
    for (cudaStream_t other : streams)
      if (other->blocking) other->drain();
    work();
  }
  return cudaSuccess;
}
}  // namespace host

// Streams

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  *stream = new CUstream_st(flags != cudaStreamNonBlocking);
  host::streams.insert(*stream);
  return cudaSuccess;
}
inline cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -1;
  return cudaSuccess;
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  host::enqueue(stream, nullptr);
  stream->thread.join();
  host::streams.erase(stream);
  delete stream;
  return cudaSuccess;
}
inline cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (!stream) return cudaSuccess;
  std::lock_guard lock(stream->guard);
  return stream->queue.empty() ? cudaSuccess : cudaErrorNotReady;
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (!stream) return host::enqueue(nullptr, [] {});
  stream->drain();
  return cudaSuccess;
}
inline cudaError_t cudaDeviceSynchronize() {
  for (cudaStream_t stream : host::streams) stream->drain();
  return cudaSuccess;
}

// Events

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr) {
  auto reached = std::make_shared<std::promise<std::chrono::steady_clock::time_point>>();
  event->reached = reached->get_future();
  return host::enqueue(stream, [reached] { reached->set_value(std::chrono::steady_clock::now()); });
}
inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned = 0) {
  if (!event->reached.valid()) return cudaSuccess;
  return host::enqueue(stream, [reached = event->reached] { reached.wait(); });
}
inline cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->reached.valid()) event->reached.wait();
  return cudaSuccess;
}
inline cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (!event->reached.valid()) return cudaSuccess;
  const bool done = event->reached.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return done ? cudaSuccess : cudaErrorNotReady;
}
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!start->reached.valid() || !end->reached.valid()) return cudaErrorInvalidResourceHandle;
  if (cudaEventQuery(start) || cudaEventQuery(end)) return cudaErrorNotReady;
  const auto elapsed = end->reached.get() - start->reached.get();
  *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  return cudaSuccess;
}

// Memory

template <class T> cudaError_t cudaMalloc(T** memory, size_t bytes) {
  *memory = static_cast<T*>(std::malloc(bytes));
  return *memory || !bytes ? cudaSuccess : cudaErrorMemoryAllocation;
}
template <class T> cudaError_t cudaMallocManaged(T** memory, size_t bytes) {
  return cudaMalloc(memory, bytes);
}
template <class T> cudaError_t cudaMallocHost(T** memory, size_t bytes) {
  return cudaMalloc(memory, bytes);
}
template <class T> cudaError_t cudaHostAlloc(T** memory, size_t bytes, unsigned) {
  return cudaMalloc(memory, bytes);
}
inline cudaError_t cudaHostRegister(void*, size_t, unsigned) { return cudaSuccess; }
inline cudaError_t cudaHostUnregister(void*) { return cudaSuccess; }
inline cudaError_t cudaFree(void* memory) {
  cudaDeviceSynchronize();
  std::free(memory);
  return cudaSuccess;
}
inline cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

// A library that includes this exports it, so that a dse.CFunction finds it there, as on a GPU.
extern "C" [[gnu::used]] inline cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes,
                                                            cudaStream_t stream = nullptr) {
  return host::enqueue(stream, [=] { std::memset(memory, value, bytes); });
}
inline cudaError_t cudaMemset(void* memory, int value, size_t bytes) {
  return cudaMemsetAsync(memory, value, bytes);
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                                   cudaStream_t stream = nullptr) {
  return host::enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind);
}

struct cudaPitchedPtr { void* ptr; size_t pitch, xsize, ysize; };
struct cudaExtent { size_t width, height, depth; };
struct cudaMemcpy3DParms { cudaPitchedPtr srcPtr, dstPtr; cudaExtent extent; cudaMemcpyKind kind; };
inline cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* given,
                                     cudaStream_t stream = nullptr) {
  return host::enqueue(stream, [p = *given] {
    auto row = [](cudaPitchedPtr in, size_t z, size_t y) {
      return static_cast<char*>(in.ptr) + (z * in.ysize + y) * in.pitch;
    };
    for (size_t z = 0; z < p.extent.depth; ++z)
      for (size_t y = 0; y < p.extent.height; ++y)
        std::memcpy(row(p.dstPtr, z, y), row(p.srcPtr, z, y), p.extent.width);
  });
}
inline cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                                     size_t width, size_t height, cudaMemcpyKind kind,
                                     cudaStream_t stream = nullptr) {
  const cudaMemcpy3DParms block = {{const_cast<void*>(from), from_pitch, width, height},
                                   {to, to_pitch, width, height},
                                   {width, height, 1},
                                   kind};
  return cudaMemcpy3DAsync(&block, stream);
}

// Devices and errors

inline cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}
inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidResourceHandle: return "invalid resource handle";
    case cudaErrorNotReady: return "device not ready";
  }
  return "unrecognized error code";
}
