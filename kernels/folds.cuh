// The folds. Each is the twin of one in src/device/cpu/reduce/folds, where the methods are explained.
#pragma once
#include "element.cuh"

// What a fold chooses at run time, so that one module serves several ops.
struct FoldOptions {
  f64 parameter;  // ddof, or the power of a norm
  i32 variant;    // as each fold says
  i32 skip_nan;
};

// Elements of one thread, in order of position. Those that do not count may hold anything.
template <class T, int N> struct Group {
  T values[N];
  bool counts[N];
  i64 positions[N];

  // Pairwise, over COUNT elements from FIRST on.
  template <int FIRST = 0, int COUNT = N, class Term> INLINE f64 sum(Term term) const {
    if constexpr (COUNT == 1) return counts[FIRST] ? term(values[FIRST]) : 0.0;
    else return sum<FIRST, COUNT / 2>(term) + sum<FIRST + COUNT / 2, COUNT / 2>(term);
  }

  INLINE int count() const {
    int count = 0;
#pragma unroll
    for (int i = 0; i < N; i++) count += counts[i];
    return count;
  }

  // The real or the imaginary parts of complex elements.
  INLINE Group<f64, N> part(bool imaginary) const {
    Group<f64, N> parts;
#pragma unroll
    for (int i = 0; i < N; i++) {
      parts.values[i] = imaginary ? values[i].im : values[i].re;
      parts.counts[i] = counts[i];
    }
    return parts;
  }
};

// Where one of `count` states is saved for the host to merge: see `Method::state_words` in
// src/program/reduce.rs. Each `put` fills a field and moves on to the next plane.
struct Planes {
  u64* base;
  i64 count, index;

  template <class T> INLINE Planes put(T value) const {
    if constexpr (is_complex<T>) {
      part(0).put(value.re), part(1).put(value.im);
      return {base + 2 * count, count, index};
    } else {
      if constexpr (is_float<T>) base[index] = __double_as_longlong(value);
      else base[index] = (u64)value;
      return {base + count, count, index};
    }
  }

  // One half of planes of pairs.
  INLINE Planes part(int half) const { return {base, 2 * count, 2 * index + half}; }
};

#define SAVE INLINE void save(State state, Planes planes) const
#define ABSORB template <int N> INLINE State absorb(State state, const Group<T, N>& group) const
#define EACH_THAT_COUNTS _Pragma("unroll") for (int i = 0; i < N; i++) if (group.counts[i])

struct Compensated {
  f64 sum, lost;

  INLINE Compensated plus(f64 term, f64 also_lost = 0) const {
    f64 total = sum + term, taken = total - sum;
    return {total, (lost + also_lost) + ((sum - (total - taken)) + (term - taken))};
  }
  INLINE Compensated times(f64 factor) const { return {sum * factor, lost * factor}; }
  INLINE f64 value() const { return is_nan(lost) ? sum : sum + lost; }
};

INLINE f64 two_to(int exponent) { return __longlong_as_double((i64)(exponent + 1023) << 52); }
INLINE int exponent_of(f64 x) { return (int)(__double_as_longlong(x) >> 52 & 0x7ff) - 1023; }
INLINE int exponent_of(c128 z) { return max(exponent_of(z.re), exponent_of(z.im)); }
template <class T> INLINE T clamp(T x, T least, T most) { return min(max(x, least), most); }

// Variants: 0 sum, 1 product, 2 sum of squares.
template <class T> struct Wrapping : FoldOptions {
  typedef u64 State;
  INLINE State identity() const { return variant == 1; }
  ABSORB {
    if (variant == 0) { EACH_THAT_COUNTS state += (u64)group.values[i]; }
    else if (variant == 1) { EACH_THAT_COUNTS state *= (u64)group.values[i]; }
    else { EACH_THAT_COUNTS state += (u64)group.values[i] * (u64)group.values[i]; }
    return state;
  }
  INLINE State merge(State a, State b) const { return variant == 1 ? a * b : a + b; }
  INLINE u64 finish(State state) const { return state; }
  SAVE { planes.put(state); }
};

// Variants: 0 the number of non-zeros, 1 any, 2 all, for which it counts the zeros.
template <class T> struct Count : FoldOptions {
  typedef i64 State;
  INLINE State identity() const { return 0; }
  ABSORB {
    int found = 0;
    EACH_THAT_COUNTS found += cast<truth>(group.values[i]).bit != (variant == 2);
    return state + found;
  }
  INLINE State merge(State a, State b) const { return a + b; }
  INLINE i64 finish(State state) const { return variant == 0 ? state : (state == 0) == (variant == 2); }
  // The host keeps the non-zeros and the number seen. For `all`, only their difference matters.
  SAVE { planes.put(variant == 2 ? 0 : state).put(state); }
};

// Variant 1 is the mean.
template <class T> struct Sum : FoldOptions {
  struct State { Compensated total; i64 count; };
  INLINE State identity() const { return {}; }
  ABSORB { return {state.total.plus(group.sum([](T x) { return (f64)x; })), state.count + group.count()}; }
  INLINE State merge(State a, State b) const { return {a.total.plus(b.total.sum, b.total.lost), a.count + b.count}; }
  INLINE f64 finish(State state) const { return variant ? state.total.value() / state.count : state.total.value(); }
  SAVE { planes.put(state.total.sum).put(state.total.lost).put((f64)state.count); }
};

// Variant 1 is the standard deviation.
template <class T> struct Variance : FoldOptions {
  struct State { f64 count, origin, mean, squares; };
  INLINE State identity() const { return {}; }
  ABSORB {
    f64 count = group.count();
    if (count == 0) return state;
    if (state.count == 0) { EACH_THAT_COUNTS state.origin = (f64)group.values[i]; }
    f64 origin = state.origin, total = group.sum([=](T x) { return (f64)x - origin; });
    f64 mean = count == N ? total * (1.0 / N) : total / count;
    return chan(state, count, mean, group.sum([=](T x) { f64 gap = ((f64)x - origin) - mean; return gap * gap; }));
  }
  INLINE State merge(State a, State b) const {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    return chan(a, b.count, (b.origin - a.origin) + b.mean, b.squares);
  }
  INLINE static State chan(State a, f64 count, f64 mean, f64 squares) {
    f64 total = a.count + count, gap = mean - a.mean, step = gap * (count / total);
    return {total, a.origin, a.mean + step, a.squares + (squares + step * a.count * gap)};
  }
  INLINE f64 finish(State state) const {
    f64 freedom = state.count > parameter ? state.count - parameter : skip_nan ? not_a_number() : 0.0;
    return variant ? sqrt(state.squares / freedom) : state.squares / freedom;
  }
  SAVE { planes.put(state.count).put(state.origin).put(state.mean).put(state.squares); }
};

// Runs a real fold on each part of complex elements.
template <class T, class Real> struct ByParts : Real {
  struct State { typename Real::State re, im; };
  INLINE State identity() const { return {Real::identity(), Real::identity()}; }
  ABSORB { return {Real::absorb(state.re, group.part(false)), Real::absorb(state.im, group.part(true))}; }
  INLINE State merge(State a, State b) const { return {Real::merge(a.re, b.re), Real::merge(a.im, b.im)}; }
  SAVE { Real::save(state.re, planes.part(0)), Real::save(state.im, planes.part(1)); }
};

template <class T> struct ComplexSum : ByParts<T, Sum<f64>> {
  template <class State> INLINE c128 finish(State state) const { return {Sum<f64>::finish(state.re), Sum<f64>::finish(state.im)}; }
};

template <class T> struct ComplexVariance : ByParts<T, Variance<f64>> {
  template <class State> INLINE f64 finish(State state) const {
    state.re.squares += state.im.squares;
    return Variance<f64>::finish(state.re);
  }
};

// Variant 1 is the maximum. NaN beats every number, and ties stay.
template <class T> struct Ordering : FoldOptions {
  INLINE bool beats(T challenger, T holder) const {
    return !(variant ? challenger <= holder : challenger >= holder) && !is_nan(holder);
  }
};

template <class T> struct Extreme : Ordering<T> {
  struct State { T best, seen; };
  INLINE State identity() const { return {is_float<T> ? cast<T>(not_a_number()) : 0, 0}; }
  ABSORB {
    bool seen = state.seen != 0;
    EACH_THAT_COUNTS {
      if (!seen || this->beats(group.values[i], state.best)) state.best = group.values[i];
      seen = true;
    }
    return {state.best, (T)seen};
  }
  INLINE State merge(State a, State b) const { return b.seen != 0 && (a.seen == 0 || this->beats(b.best, a.best)) ? b : a; }
  INLINE T finish(State state) const { return state.best; }
  SAVE { planes.put(state.best).put((i64)(state.seen != 0)); }
};

template <class T> struct ArgExtreme : Ordering<T> {
  struct State { i64 position; T best; };
  INLINE State identity() const { return {-1, 0}; }
  ABSORB {
    EACH_THAT_COUNTS {
      if (state.position < 0 || this->beats(group.values[i], state.best)) state = {group.positions[i], group.values[i]};
    }
    return state;
  }
  INLINE State merge(State a, State b) const {
    bool earlier_tie = !this->beats(a.best, b.best) && b.position < a.position;
    return b.position >= 0 && (a.position < 0 || this->beats(b.best, a.best) || earlier_tie) ? b : a;
  }
  INLINE i64 finish(State state) const { return state.position; }
  SAVE { planes.put(state.best).put(state.position); }
};

template <class T, class Wide> struct ScaledProduct : FoldOptions {
  struct State { Wide mantissa; i64 exponent; };
  INLINE static State normalise(Wide x, i64 exponent) {
    int own = clamp(exponent_of(x), -1022, 1022);
    return {x * two_to(-own), exponent + own};
  }
  INLINE State identity() const { return {cast<Wide>(1.0), 0}; }
  ABSORB {
    EACH_THAT_COUNTS state = merge(state, normalise(cast<Wide>(group.values[i]), 0));
    return state;
  }
  INLINE State merge(State a, State b) const { return normalise(a.mantissa * b.mantissa, a.exponent + b.exponent); }
  INLINE Wide finish(State state) const {
    i64 last = clamp<i64>(state.exponent, -1022, 1023), first = clamp<i64>(state.exponent - last, -900, 1023);
    return state.mantissa * two_to(first) * two_to(last);
  }
  SAVE { planes.put(state.mantissa).put(state.exponent); }
};
template <class T> using Product = ScaledProduct<T, f64>;
template <class T> using ComplexProduct = ScaledProduct<T, c128>;

// Variant 1 takes the root.
template <class T> struct Squares : FoldOptions {
  static constexpr bool SCALES = same<T, f64>;
  struct State { Compensated total; i64 scale; };
  INLINE static Compensated rescaled(State state, int to) {
    return SCALES ? state.total.times(two_to(max(2 * ((int)state.scale - to), -800))) : state.total;
  }
  INLINE State identity() const { return {{}, SCALES ? -700 : 0}; }
  ABSORB {
    int scale = SCALES ? state.scale : 0;
    if (SCALES) { EACH_THAT_COUNTS scale = max(scale, min(exponent_of((f64)group.values[i]), 1022)); }
    f64 unit = two_to(-scale);
    return {rescaled(state, scale).plus(group.sum([=](T x) { return (x * unit) * (x * unit); })), scale};
  }
  INLINE State merge(State a, State b) const {
    int scale = max(a.scale, b.scale);
    Compensated other = rescaled(b, scale);
    return {rescaled(a, scale).plus(other.sum, other.lost), scale};
  }
  INLINE f64 finish(State state) const {
    f64 sum = state.total.value(), unit = two_to(state.scale);
    return variant ? sqrt(sum) * unit : sum * unit * unit;
  }
  SAVE { planes.put(state.total.sum).put(state.total.lost).put(state.scale); }
};

// Not inlined, since a copy for each element in flight would take seconds to compile.
SHARED f64 power_of_ratio(f64 x, f64 lead, f64 power) {
  int exponent = exponent_of(x / lead);
  return x == lead ? 1.0 : exponent > -1023 && exponent < 1024 ? pow(x / lead, power) : exp((log(x) - log(lead)) * power);
}

template <class T> struct PowerNorm : FoldOptions {
  struct State { f64 lead; Compensated total; };
  INLINE State identity() const { return {parameter > 0 ? 0.0 : infinity(), {}}; }
  ABSORB {
    EACH_THAT_COUNTS state = merge(state, {(f64)group.values[i], {1, 0}});
    return state;
  }
  INLINE State merge(State a, State b) const {
    bool b_leads = parameter > 0 ? b.lead > a.lead : b.lead < a.lead;
    State lead = b_leads ? b : a, other = b_leads ? a : b;
    return {lead.lead, lead.total.plus(other.total.value() * power_of_ratio(other.lead, lead.lead, parameter))};
  }
  INLINE f64 finish(State state) const {
    f64 sum = state.total.value(), root = power_of_ratio(sum, 1, 1 / parameter);
    return root > 0 && root < infinity() ? state.lead * root : exp(log(state.lead) + log(sum) / parameter);
  }
  SAVE { planes.put(state.lead).put(state.total.sum).put(state.total.lost); }
};

INLINE f32 exponential(f32 x) { return expf(x); }
INLINE f64 exponential(f64 x) { return exp(x); }

template <class T> struct LogSumExp : FoldOptions {
  struct State { f64 peak, ties, rest; };
  INLINE static State relative_to(f64 peak, State state) {
    return state.peak == peak ? state : State{peak, 0, (state.ties + state.rest) * exp(state.peak - peak)};
  }
  INLINE State identity() const { return {-infinity(), 0, 0}; }
  ABSORB {
    T peak = state.peak;
    EACH_THAT_COUNTS if (group.values[i] > peak) peak = group.values[i];
    int ties = 0;
    EACH_THAT_COUNTS ties += group.values[i] == peak;
    state = relative_to(peak, state);
    return {peak, state.ties + ties, state.rest + group.sum([=](T x) { return (f64)(x == peak ? 0 : exponential(x - peak)); })};
  }
  INLINE State merge(State a, State b) const {
    State high = b.peak > a.peak ? b : a, low = relative_to(high.peak, b.peak > a.peak ? a : b);
    return {high.peak, high.ties + low.ties, high.rest + low.rest};
  }
  INLINE f64 finish(State state) const { return state.peak + log1p((state.ties - 1) + state.rest); }
  SAVE { planes.put(state.peak).put(state.ties).put(state.rest); }
};

template <class T> struct ComplexLogSumExp : FoldOptions {
  struct State { c128 sum; f64 peak; };
  INLINE State identity() const { return {{}, -infinity()}; }
  ABSORB {
    EACH_THAT_COUNTS state = merge(state, {cis(group.values[i].im), group.values[i].re});
    return state;
  }
  INLINE State merge(State a, State b) const {
    State high = b.peak > a.peak ? b : a, low = b.peak > a.peak ? a : b;
    return {high.sum + low.sum * (low.peak == high.peak ? 1.0 : exp(low.peak - high.peak)), high.peak};
  }
  INLINE c128 finish(State state) const {
    return {state.peak + log(hypot(state.sum.re, state.sum.im)), atan2(state.sum.im, state.sum.re)};
  }
  SAVE { planes.put(state.peak).put(state.sum); }
};
