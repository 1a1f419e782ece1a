// Reductions of ITEM by FOLD. src/device/cuda/geometry.rs chooses the kernel and its teams.
//
// A long reduction is cut into parts, whose states a second pass merges in a fixed order. Atomics
// would make the last bits depend on timing.
#include "block.cuh"
#include "folds.cuh"

// A complex element that loads as its absolute value.
template <class T> struct Modulus { T z; };
template <class T> INLINE f64 widen(Modulus<T> x) { return hypot((f64)x.z.re, (f64)x.z.im); }

typedef decltype(widen(ITEM{})) Value;
typedef FOLD<Value> Fold;
typedef Fold::State State;
static_assert(sizeof(State) <= 64, "the host allows this much for a partial state");

struct ReduceJob {
  FoldOptions options;
  i64 teams;            // in one part: a team has one output, or in wide columns a few
  i64 blocks_per_part;
  i64 units;            // what a team goes through: packs of a row, or rows of a column
  i64 units_per_part;
  i64 run;              // rows only: the innermost reduced axis,
  i64 run_stride;       // its stride,
  i64 packs_per_run;    // and the packs that cover it
  i64 hop;              // between a thread's packs, if each is at the same place in a later run, or 0
  i64 mask_stride;      // along the run
  i64 outputs;
  i32 team_size;
  i32 packing;
  i32 magnitude;
  i32 output_dtype;
  i32 parts;
  i32 gives_states;     // for the host to merge, in place of finished values
  Axes<3> kept;         // strides of the input, of the output and of the mask
  Axes<2> reduced;      // of the input and of the mask; for rows, all but the run
};

// How a run is covered by packs.
enum Packing {
  GATHERED,  // from its start, an element at a time
  ALIGNED,   // from its start, which is on a 16-byte boundary
  SHIFTED,   // from the boundary before its start
};

// Held as words. Held as narrow items, a load would be taken apart at once, and so waited for.
template <int BYTES> struct WordOf { typedef u32 type; };
template <> struct WordOf<1> { typedef u8 type; };
template <> struct WordOf<2> { typedef u16 type; };

template <int N> struct alignas(N * sizeof(ITEM)) Pack {
  typedef typename WordOf<N * sizeof(ITEM)>::type Word;
  Word words[N * sizeof(ITEM) / sizeof(Word)];

  INLINE ITEM get(int index) const {
    ITEM item;
    memcpy(&item, (const char*)words + index * sizeof(ITEM), sizeof(ITEM));
    return item;
  }
  INLINE void set(int index, ITEM item) { memcpy((char*)words + index * sizeof(ITEM), &item, sizeof(ITEM)); }
};
constexpr int PACK = 16 / sizeof(ITEM);

struct Reduction {
  const u8* mask;  // null if every element counts
  void* output;
  State* partials;
  const ReduceJob& job;
  Fold fold;

  INLINE Reduction(const u8* mask, void* output, State* partials, const ReduceJob& job)
      : mask(mask), output(output), partials(partials), job(job) {
    static_cast<FoldOptions&>(fold) = job.options;
  }

  // Whether elements count as they are. Then rounds with nothing missing have a loop with no tests.
  INLINE bool is_plain() const { return !mask && !job.magnitude && !job.options.skip_nan; }

  template <bool PLAIN, int N> INLINE void put(Group<Value, N>& group, int slot, ITEM item, bool present, i64 position) const {
    Value value = widen(item);
    group.values[slot] = PLAIN ? value : magnitude_if(job.magnitude, value);
    group.counts[slot] = PLAIN || (present && !(job.options.skip_nan && is_nan(value)));
    group.positions[slot] = position;
  }

  template <class T> INLINE static T magnitude_if(bool wanted, T value) {
    if constexpr (same<T, f32>) return wanted ? fabsf(value) : value;
    else if constexpr (same<T, f64>) return wanted ? fabs(value) : value;
    else return value;
  }

  INLINE void write(i64 offset, State state) const {
    if (job.gives_states) fold.save(state, {(u64*)output, job.outputs, offset});
    else store(output, offset, job.output_dtype, fold.finish(state));
  }

  // `index` counts outputs, and `offset` is where that one goes.
  INLINE void deliver(State state, i64 part, i64 index, i64 offset) const {
    if (job.parts > 1) partials[part * job.outputs + index] = state;
    else write(offset, state);
  }
};

// Sixty-four bytes in flight, each a value of its own, need a few registers more than two blocks allow.
#define REDUCTION(name)                \
  KERNEL_OF(sizeof(ITEM) == 1 ? 1 : 2) \
  name(const ITEM* __restrict__ input, const u8* mask, void* output, State* partials, JOB(ReduceJob))

// What one thread has in flight along rows. Bit i of `present[j]` says that item i of pack j is there.
struct Round {
  Pack<PACK> packs[IN_FLIGHT];
  u32 present[IN_FLIGHT];
  i64 positions[IN_FLIGHT];

  template <bool PLAIN> INLINE State absorb_into(State state, const Reduction& reduction) const {
    // Groups of up to 16 elements, which is as many as fit the registers.
    constexpr int GROUPED = PACK <= 4 ? IN_FLIGHT : 16 / PACK;
#pragma unroll
    for (int from = 0; from < IN_FLIGHT; from += GROUPED) {
      Group<Value, GROUPED * PACK> group;
#pragma unroll
      for (int slot = 0; slot < GROUPED * PACK; slot++) {
        const int j = from + slot / PACK, i = slot % PACK;
        reduction.put<PLAIN>(group, slot, packs[j].get(i), present[j] >> i & 1, positions[j] + i);
      }
      state = reduction.fold.absorb(state, group);
    }
    return state;
  }
};

// Where a pack starts: the address of its run, and its place in that run and among the reduced axes.
struct Spot {
  const ITEM* run;
  i64 first, position;
};

INLINE Spot locate(const ITEM* origin, i64 unit, const ReduceJob& job) {
  i64 run = 0;
  if (job.units != job.packs_per_run) {
    run = divide(unit, job.packs_per_run);
    origin += job.reduced.offset_of(0, run);
  }
  const i64 shift = job.packing == SHIFTED ? (i64)((u64)origin % 16 / sizeof(ITEM)) : 0;
  const i64 first = (unit - run * job.packs_per_run) * PACK - shift;
  return {origin, first, run * job.run + first};
}

// A bit for each item of a pack, which is set if the mask lets it count. Past the run's ends the
// nearest byte is read again, so that no load waits for a branch.
INLINE u32 unmasked(const u8* mask, i64 team, i64 unit, i64 first, const ReduceJob& job) {
  mask += job.kept.offset_of(2, team) + job.reduced.offset_of(1, divide(unit, job.packs_per_run));
  u32 bits = 0;
#pragma unroll 4
  for (int i = 0; i < PACK; i++) bits |= (u32)mask[clamp<i64>(first + i, 0, job.run - 1) * job.mask_stride] << i;
  return bits;
}

// Neighbouring threads take neighbouring 16-byte packs of a row. Serves one long row, many short
// rows and separated axes alike: only the size of a team and the number of parts differ.
REDUCTION(reduce_rows) {
  const Reduction reduction(mask, output, partials, job);
  const Seat seat = take_seat<false>(job, first_block + blockIdx.x);
  const i64 team = seat.team, end = seat.end;
  const ITEM* origin = input + job.kept.offset_of(0, seat.active ? team : 0);
  const bool can_hurry = reduction.is_plain() && job.packing != GATHERED;
  const int span = job.team_size * PACK, reach = job.hop ? PACK : (IN_FLIGHT - 1) * span + PACK;

  State state = reduction.fold.identity();
#pragma unroll 1
  for (i64 unit = seat.first; unit < end; unit += IN_FLIGHT * job.team_size) {
    Round round = {};
    Spot spot = locate(origin, unit, job);
    if (can_hurry && spot.first >= 0 && spot.first + reach <= job.run && unit + (IN_FLIGHT - 1) * job.team_size < end) {
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) {
        round.packs[j] = *(const Pack<PACK>*)(spot.run + spot.first + j * (job.hop ? job.hop : span));
        round.positions[j] = spot.position + j * span;
      }
      state = round.absorb_into<true>(state, reduction);
      continue;
    }
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      if (unit + j * job.team_size >= end) break;
      if (j > 0) spot = locate(origin, unit + j * job.team_size, job);
      round.positions[j] = spot.position;
      const u32 counted = mask ? unmasked(mask, team, unit + j * job.team_size, spot.first, job) : ~0u;
      if (job.packing != GATHERED && spot.first >= 0 && spot.first + PACK <= job.run) {
        round.packs[j] = *(const Pack<PACK>*)(spot.run + spot.first);
        round.present[j] = counted;
        continue;
      }
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        if (spot.first + i < 0 || spot.first + i >= job.run) continue;
        round.packs[j].set(i, spot.run[(spot.first + i) * job.run_stride]);
        round.present[j] |= counted & 1u << i;
      }
    }
    state = round.absorb_into<false>(state, reduction);
  }
  state = merge_team(reduction.fold, state, job.team_size, 1);
  if (seat.active && seat.member == 0) reduction.deliver(state, seat.part, team, job.kept.offset_of(1, team));
}

// Absorbs a round of rows, a team apart from `row` on. Those from `end` on are loaded, as repeats of
// the last, since a branch around a load would make the next one wait for it.
template <bool PLAIN, int WIDTH, int ROWS>
INLINE void absorb_rows(State (&states)[WIDTH], const ITEM* origin, i64 first_column, i64 row, i64 end,
                        const Reduction& reduction) {
  const ReduceJob& job = reduction.job;
  // A bit for each column of each row.
  u32 counted = ~0u;
  if (!PLAIN && reduction.mask) {
    const u8* mask = reduction.mask + job.kept.offset_of(2, first_column);
    counted = 0;
#pragma unroll 1
    for (int j = 0; j < ROWS; j++) {
      const u8* line = mask + job.reduced.offset_of(1, min(row + j * job.team_size, end - 1));
#pragma unroll
      for (int column = 0; column < WIDTH; column++) counted |= (u32)line[column * job.kept.stride[2][0]] << (j * WIDTH + column);
    }
  }
  i64 offsets[ROWS];
#pragma unroll
  for (int j = 0; j < ROWS; j++) {
    const i64 own = row + j * job.team_size;
    offsets[j] = PLAIN ? own * job.reduced.stride[0][0] : job.reduced.offset_of(0, min(own, end - 1));
  }
  Pack<WIDTH> packs[ROWS];
#pragma unroll
  for (int j = 0; j < ROWS; j++) packs[j] = *(const Pack<WIDTH>*)(origin + offsets[j]);
#pragma unroll
  for (int column = 0; column < WIDTH; column++) {
    Group<Value, ROWS> group;
#pragma unroll
    for (int j = 0; j < ROWS; j++) {
      const i64 own = row + j * job.team_size;
      reduction.put<PLAIN>(group, j, packs[j].get(column), own < end && (counted >> (j * WIDTH + column) & 1), own);
    }
    states[column] = reduction.fold.absorb(states[column], group);
  }
}

// Neighbouring threads take neighbouring columns, WIDTH each, and a team shares the rows.
template <int WIDTH> INLINE void reduce_down(const ITEM* __restrict__ input, const Reduction& reduction, i64 block) {
  constexpr int ROWS = WIDTH * sizeof(ITEM) == 16 ? IN_FLIGHT : 2 * IN_FLIGHT;
  const ReduceJob& job = reduction.job;
  const Seat seat = take_seat<true>(job, block);
  const i64 team = seat.team, end = seat.end;
  const ITEM* origin = input + job.kept.offset_of(0, seat.active ? team * WIDTH : 0);
  const i64 whole_before = reduction.is_plain() && job.reduced.rank == 1 ? end - (ROWS - 1) * job.team_size : 0;

  State states[WIDTH];
#pragma unroll
  for (State& state : states) state = reduction.fold.identity();
  i64 row = seat.first;
#pragma unroll 1
  for (; row < whole_before; row += ROWS * job.team_size) {
    absorb_rows<true, WIDTH, ROWS>(states, origin, team * WIDTH, row, end, reduction);
  }
  // Fewer rows at a time, which leaves registers for the tests.
#pragma unroll 1
  for (; row < end; row += IN_FLIGHT * job.team_size) {
    absorb_rows<false, WIDTH, IN_FLIGHT>(states, origin, team * WIDTH, row, end, reduction);
  }
  // Shifting the states down keeps them in registers without a copy of this code for each column.
#pragma unroll 1
  for (int column = 0; column < WIDTH; column++) {
    const State state = merge_team(reduction.fold, states[0], job.team_size, THREADS / job.team_size);
    const i64 index = team * WIDTH + column;
    if (seat.active && seat.member == 0) reduction.deliver(state, seat.part, index, job.kept.offset_of(1, index));
#pragma unroll
    for (int later = 1; later < WIDTH; later++) states[later - 1] = states[later];
  }
}

// Columns that can be loaded several at a time. More than four states would not fit the registers.
REDUCTION(reduce_wide_columns) {
  reduce_down<(PACK < 4 ? PACK : 4)>(input, Reduction(mask, output, partials, job), first_block + blockIdx.x);
}

REDUCTION(reduce_columns) {
  reduce_down<1>(input, Reduction(mask, output, partials, job), first_block + blockIdx.x);
}

// The second pass, in which a team's units are the parts of one output.
KERNEL merge_parts(void* output, State* partials, JOB(ReduceJob)) {
  const Reduction reduction(nullptr, output, partials, job);
  const int across = THREADS / job.team_size, member = threadIdx.x / across;
  const i64 team = (first_block + blockIdx.x) * across + (threadIdx.x & (across - 1));
  const bool active = team < job.teams;
  State state = reduction.fold.identity();
#pragma unroll 1
  for (i64 part = member; active && part < job.units; part += job.team_size) {
    state = reduction.fold.merge(state, partials[part * job.teams + team]);
  }
  state = merge_team(reduction.fold, state, job.team_size, across);
  if (active && member == 0) reduction.write(job.kept.offset_of(1, team), state);
}
