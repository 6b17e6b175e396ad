// A library that uses every way to allocate. Each function `by_*` makes 2,000 blocks of 4 KiB,
// and frees every other one.
#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <thread>
#include <vector>

namespace {
constexpr size_t COUNT = 2000, SIZE = 4096;
constexpr std::align_val_t LINE{64};
void *volatile blocks[COUNT];
char text[SIZE];
volatile size_t too_much = SIZE_MAX / 4;
std::atomic<bool> is_ending;
std::vector<std::thread> hammers;

void require(bool holds) {
  if (!holds) abort();
}

void *by_posix() {
  void *block;
  return posix_memalign(&block, 16, SIZE) ? nullptr : block;
}

void allocate_while_ending() {
  static thread_local struct Last {
    ~Last() {
      void *volatile block = malloc(100000);
      free(block);
    }
  } last;
}

void *grown() {
  void *volatile empty = nullptr;
  return realloc(realloc(empty, SIZE / 4), SIZE);
}
}  // namespace

#define WAY(name, make, release)                           \
  extern "C" __attribute__((noinline)) void by_##name() {  \
    for (auto &block : blocks) require((block = (make)));  \
    for (size_t i = 0; i < COUNT; i += 2) {                \
      void *block = blocks[i];                             \
      release;                                             \
    }                                                      \
  }

WAY(malloc, malloc(SIZE), free(block))
WAY(calloc, calloc(64, SIZE / 64), free(block))
WAY(realloc, grown(), free(realloc(block, 0)))
WAY(posix_memalign, by_posix(), free(block))
WAY(aligned_alloc, aligned_alloc(64, SIZE), free(block))
WAY(memalign, memalign(8, SIZE), free(block))
WAY(valloc, valloc(SIZE), free(block))
WAY(strdup, strdup(text), free(block))
WAY(new, operator new(SIZE), operator delete(block, SIZE))
WAY(new_array, operator new[](SIZE), operator delete[](block))
WAY(new_nothrow, operator new(SIZE, std::nothrow), operator delete(block))
WAY(new_aligned, operator new(SIZE, LINE), operator delete(block, SIZE, LINE))

extern "C" __attribute__((noinline)) void by_thread() {
  pthread_setname_np(pthread_self(), "maker");
  for (auto &block : blocks) block = malloc(SIZE);
}

extern "C" void use_every_way() {
  memset(text, 'x', SIZE - 1);
  for (auto way : {by_malloc, by_calloc, by_realloc, by_posix_memalign, by_aligned_alloc,
                   by_memalign, by_valloc, by_strdup, by_new, by_new_array, by_new_nothrow,
                   by_new_aligned}) {
    way();
  }
}

extern "C" void leak_on_threads() {
  std::thread(by_thread).join();
  std::thread([] {
    for (size_t i = 0; i < COUNT; i += 2) free(blocks[i]);
  }).join();
}

// Its first block stays, and so does the last, which shows that a throw has left nothing behind.
extern "C" void fail_to_allocate() {
  blocks[0] = malloc(1 << 20);
  errno = 0;
  require(!(blocks[1] = realloc(blocks[0], too_much)) && errno == ENOMEM);
  try {
    blocks[1] = operator new(too_much);
    abort();
  } catch (const std::bad_alloc &) {
    blocks[1] = malloc(1 << 20);
  }
}

// Threads that allocate without pause, check their blocks, and start others that end at once.
extern "C" void begin_hammering() {
  for (int number = 1; number <= 4; number++) {
    hammers.emplace_back([number] {
      for (size_t round = 0; !is_ending; round++) {
        size_t size = 1 + round % 300;
        auto *volatile block = static_cast<char *>(round % 2 ? malloc(size) : calloc(size, 1));
        memset(block, number, size);
        block = static_cast<char *>(realloc(block, 2 * size));
        require(block[size - 1] == number && std::string(size, 'x').size() == size);
        free(block);
        if (round % 5000 == 0) std::thread(allocate_while_ending).join();
      }
    });
  }
}

extern "C" void end_hammering() {
  is_ending = true;
  for (auto &hammer : hammers) hammer.join();
}
