// What this machine can do at best: read memory, and multiply and add. limits.py loads it.

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#if defined(__AVX512F__)
#define WIDTH 64
#elif defined(__AVX__)
#define WIDTH 32
#else
#define WIDTH 16
#endif

// Independent sums: enough to hide an FMA's latency, and few enough to stay in registers.
#if defined(__x86_64__)
#define CHAINS 12
#else
#define CHAINS 24
#endif

#define LINE 64
#define PIECE_BYTES (1 << 19)
#define PIECE_STEPS 20000

typedef uint64_t Words __attribute__((vector_size(WIDTH)));
typedef float Floats __attribute__((vector_size(WIDTH)));
typedef double Doubles __attribute__((vector_size(WIDTH)));

// Threads take pieces as they come free, so that a slow core does not hold up the rest.
typedef struct Job {
    void (*run)(const struct Job *, size_t piece);
    size_t pieces;
    const char *buffer;
    size_t streams, ahead;
    atomic_size_t next;
    atomic_int ready, started;
} Job;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void take_pieces(Job *job) {
    for (size_t piece; (piece = job->next++) < job->pieces;) job->run(job, piece);
}

static void *helper(void *argument) {
    Job *job = argument;
    job->ready++;
    while (!job->started) {}
    take_pieces(job);
    job->ready--;
    return NULL;
}

// Leaves out the starting and joining of threads. Negative if one could not start.
static double seconds_for(Job *job, int threads) {
    pthread_t helpers[threads];
    int count = 0;
    while (count < threads - 1 && pthread_create(&helpers[count], NULL, helper, job) == 0) count++;
    while (job->ready < count) {}
    double start = now();
    job->started = 1;
    take_pieces(job);
    while (job->ready > 0) {}
    double seconds = now() - start;
    for (int i = 0; i < count; i++) pthread_join(helpers[i], NULL);
    return count == threads - 1 ? seconds : -1;
}

static void read_piece(const Job *job, size_t piece) {
    const char *start = job->buffer + piece * PIECE_BYTES;
    size_t length = PIECE_BYTES / job->streams, ahead = job->ahead;
    Words seen = {0};
    for (const char *first = start; first < start + length; first += 2 * LINE) {
        for (const char *at = first; at < start + PIECE_BYTES; at += length) {
            if (ahead) {
                // Into L2, which can have more misses in flight than L1.
                __builtin_prefetch(at + ahead, 0, 2);
                __builtin_prefetch(at + ahead + LINE, 0, 2);
            }
            for (int i = 0; i < 2 * LINE / WIDTH; i++) seen ^= ((const Words *)at)[i];
        }
    }
    volatile Words kept = seen;
    (void)kept;
}

// Each thread reads `streams` places at once, a power of two, and prefetches `ahead` bytes on.
double seconds_per_byte(int threads, const char *buffer, size_t bytes, int streams, int ahead) {
    Job job = {.run = read_piece, .pieces = bytes / PIECE_BYTES, .buffer = buffer,
               .streams = streams, .ahead = ahead};
    return seconds_for(&job, threads) / (job.pieces * PIECE_BYTES);
}

// `volatile` keeps the compiler from working out the sums, or dropping them.
#define MULTIPLY_ADD(name, Vector)                                              \
    static void name(const Job *job, size_t piece) {                            \
        (void)job, (void)piece;                                                 \
        volatile Vector opaque = (Vector){0} + 0.5f;                            \
        Vector factor = opaque, term = opaque, sums[CHAINS];                    \
        for (int i = 0; i < CHAINS; i++) sums[i] = opaque;                      \
        for (int step = 0; step < PIECE_STEPS; step++) {                        \
            _Pragma("GCC unroll 24")                                            \
            for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + term; \
        }                                                                       \
        for (int i = 0; i < CHAINS; i++) opaque = sums[i];                      \
    }

MULTIPLY_ADD(multiply_floats, Floats)
MULTIPLY_ADD(multiply_doubles, Doubles)

// Does about `flops` operations on floats of `size` bytes.
double seconds_per_flop(int threads, double flops, int size) {
    double each = 2.0 * PIECE_STEPS * CHAINS * (WIDTH / size);
    Job job = {.run = size == 4 ? multiply_floats : multiply_doubles, .pieces = flops / each + 1};
    return seconds_for(&job, threads) / (job.pieces * each);
}
