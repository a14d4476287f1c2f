/* Matrix products for a right-hand side that is used many times, as an LSTM's weights are at every step.
 *
 * A general BLAS lays that matrix out afresh for each product, which at ten rows costs as much as the product.
 * Here it is packed once, into panels that the inner loop reads straight through.
 *
 * Operands are packed as lines of 32-bit words. A word is one float, or two or four numbers that are neighbours in depth.
 * A line of integers is scaled, and its last word is the float that undoes that. Results are always floats.
 *
 * With INT16, a line's length is just under 2^15, so by Cauchy and Schwarz no sum of products can overflow.
 * With INT8, its largest value is 127. x86 multiplies unsigned bytes by signed ones, so the left side has 128 added to
 * each, and a panel ends with the sums that take that away again.
 */
#include <math.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE__
#include <immintrin.h>
#endif

#define FP32 0
#define BF16 1
#define INT16 2
#define INT8 3
enum { PER_WORD = PRECISION == FP32 ? 1 : PRECISION == INT8 ? 4 : 2, BITS = 32 / PER_WORD };
enum { SCALED = PRECISION >= INT16, OFFSET = PRECISION == INT8 };
enum { RIGHT, LEFT };

#ifndef LANES /* Tests set it, to try the tiles of other CPUs. */
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif
/* A tile of ROWS x 2 vectors of sums, and its operands, must fit in the registers. */
#if LANES == 16 || defined(__aarch64__)
enum { ROWS = 14 };
#else
enum { ROWS = 6 };
#endif
enum { PANEL = 2 * LANES, DEPTH = 256, PITCH = DEPTH + 16, TILES = 4, BLOCK = TILES * ROWS };

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__ /* Given a number, it unrolls before it knows `rows`, and the sums end up in memory. */
#define EACH_ROW _Pragma("clang loop unroll(full)") for (int row = 0; row < rows; row++)
#else
#define EACH_ROW _Pragma("GCC unroll 14") for (int row = 0; row < rows; row++)
#endif
#define VECTOR __attribute__((vector_size(4 * LANES), aligned(4), may_alias))

typedef int64_t count;
typedef uint32_t word;
typedef float real __attribute__((may_alias));
typedef float floats VECTOR;
typedef word words VECTOR;
typedef int32_t integers VECTOR;
typedef int16_t shorts VECTOR;
#if PRECISION >= INT16
typedef integers sums;
#else
typedef floats sums;
#endif
#if PRECISION == INT8
typedef uint8_t number;
#else
typedef uint16_t number __attribute__((may_alias));
#endif
typedef struct { float *values; count rows, columns, row_step, column_step; } matrix;

INLINE count least(count a, count b) { return a < b ? a : b; }
INLINE count parts(count whole, count part) { return (whole + part - 1) / part; }
INLINE word bits(float value) { word result; memcpy(&result, &value, 4); return result; }

/* Copies a word into every lane. AMD's CPUs do that for nothing if it is a float, but not if it is an integer. */
INLINE floats spread_of(const real *at) {
#if defined(__AVX__) && LANES == 8
    return _mm256_broadcast_ss(at);
#else
    return (floats)((words){0} + bits(*at));
#endif
}

/* Adds the products of pairs of 16-bit integers. */
INLINE integers add_pairs(integers sum, words a, words b) {
#if defined(__AVX512VNNI__)
    return (integers)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#elif defined(__AVX512BW__)
    return sum + (integers)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__) && LANES == 8
    return sum + (integers)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#else
    return sum + ((integers)(a << 16) >> 16) * ((integers)(b << 16) >> 16) + ((integers)a >> 16) * ((integers)b >> 16);
#endif
}

/* Adds the products of the words of `a` and `b`, which are floats only in name unless the precision is FP32. */
INLINE sums multiply_add(sums sum, floats a, floats b) {
#if PRECISION == FP32
    return sum + a * b;
#elif PRECISION == BF16 && defined(__AVX512BF16__)
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#elif PRECISION == BF16
    words x = (words)a, y = (words)b;
    return sum + (floats)(x & 0xffff0000) * (floats)(y & 0xffff0000) + (floats)(x << 16) * (floats)(y << 16);
#elif PRECISION == INT16
    return add_pairs(sum, (words)a, (words)b);
#elif defined(__AVX512VNNI__)
    return (sums)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#else
    sum = add_pairs(sum, (words)a & 0x00ff00ff, (words)((shorts)((words)b << 8) >> 8));
    return add_pairs(sum, (words)a >> 8 & 0x00ff00ff, (words)((shorts)b >> 8));
#endif
}

/* Rounds a value to BITS bits. Adding 1.5 x 2^23 leaves an integer in a float's last bits, and 1.5 x 2^15 eight more.
 *
 * Gradients are on the left, and most are far smaller than the largest in their line. The nearest byte would be zero
 * for all of those, so they go up or down by chance, without bias. A value's own last bits stand in for the chance. */
INLINE word rounded(float value, float factor, int side) {
    if (PRECISION == BF16) return (bits(value) + 0x7fff + (bits(value) >> 16 & 1)) >> 16;
    if (PRECISION == INT8 && side == LEFT) return (bits(value * factor + 49152.f + 128) + (bits(value) & 255)) >> 8 & 255;
    return bits(value * factor + 12582912.f) & (word)((1ull << BITS) - 1);
}

/* Takes a value into the size of its line: the sum of the squares, or the largest. NaN and infinity carry on. */
INLINE float grown(float size, float value) {
    if (PRECISION == INT16) return size + value * value;
    word larger = bits(fabsf(value)) > bits(size) ? bits(fabsf(value)) : bits(size);
    return memcpy(&size, &larger, 4), size;
}

INLINE float size_of(const float *line, count depth) {
    float squares = 0;
    word largest = 0;
#pragma omp simd reduction(+ : squares) reduction(max : largest) simdlen(32)
    for (count k = 0; k < depth; k++)
        squares += line[k] * line[k], largest = bits(fabsf(line[k])) > largest ? bits(fabsf(line[k])) : largest;
    if (PRECISION == INT8) memcpy(&squares, &largest, 4);
    return squares;
}

/* What an integer 1 stands for, in a line of this size. */
INLINE float unit_for(float size) { return PRECISION == INT16 ? (sqrtf(size) + 1e-17f) / 32700 : (size + 1e-30f) / 127; }

/* Packs one line of values that lie side by side. */
INLINE void pack_line(word *restrict to, const float *restrict from, count depth, int side) {
    if (PRECISION == FP32) return (void)memcpy(to, from, depth * sizeof(word));
    float unit = unit_for(size_of(from, depth * SCALED)), factor = 1 / unit;
    to[depth / PER_WORD] = 0;
    for (count k = 0; k < depth; k++) ((number *)to)[k] = rounded(from[k], factor, side);
    to[parts(depth, PER_WORD)] = bits(unit);
}

/* Makes a word for each column, of its values in the next few rows. */
INLINE void pack_words(word *restrict to, const float *restrict from, const float *factors, count columns, count rows,
                       count step, int side) {
    for (count i = 0; i < columns; i++) {
        word packed = PRECISION == FP32 ? bits(from[i]) : 0;
        for (count k = 0; k < rows && PRECISION != FP32; k++)
            packed |= rounded(from[i + k * step], factors[i], side) << k * BITS;
        to[i] = packed;
    }
}

/* Packs the columns of `depth` rows, `step` apart, so that word k of column i lands at i + k * pitch. */
INLINE void pack_columns(word *restrict to, count pitch, const float *restrict from, count columns, count depth,
                         count step, int side) {
    float sizes[BLOCK + PANEL] = {0}, factors[BLOCK + PANEL] = {0};
    for (count k = 0; k < depth * SCALED; k++)
        for (count i = 0; i < columns; i++) sizes[i] = grown(sizes[i], from[i + k * step]);
    for (count i = 0; i < columns * SCALED; i++) {
        to[i + parts(depth, PER_WORD) * pitch] = bits(unit_for(sizes[i]));
        factors[i] = 1 / unit_for(sizes[i]);
    }
    for (; depth >= PER_WORD; depth -= PER_WORD, from += PER_WORD * step, to += pitch)
        pack_words(to, from, factors, columns, PER_WORD, step, side);
    if (depth) pack_words(to, from, factors, columns, depth, step, side);
}

/* Ends a panel with what its sums must start from, to cancel the 128 in every byte on the left. */
INLINE void add_offsets(word *panel, count depth) {
    for (word *half = panel; half < panel + PANEL; half += LANES) {
        sums total = {0};
        for (count k = 0; k < depth; k++)
            total = multiply_add(total, (floats)((words){0} + 0x80808080), *(const floats *)(half + k * PANEL));
        *(sums *)(half + (depth + 1) * PANEL) = -total;
    }
}

count packed_words(count rows, count columns) {
    return (parts(rows, PER_WORD) + (SCALED + OFFSET) * parts(rows, DEPTH * PER_WORD)) * parts(columns, PANEL) * PANEL;
}

/* In the order that `multiply` reads: slabs of DEPTH words, each a row of panels. One step of `b` must be 1. */
void pack(word *packed, const matrix *b) {
    _Alignas(64) word lines[PANEL][PITCH];
    for (count top = 0; top < b->rows; top += DEPTH * PER_WORD)
        for (count left = 0; left < b->columns; left += PANEL) {
            count depth = least(DEPTH * PER_WORD, b->rows - top), length = parts(depth, PER_WORD) + SCALED;
            count columns = least(PANEL, b->columns - left);
            const float *corner = b->values + top * b->row_step + left * b->column_step;
            if (columns < PANEL) memset(packed, 0, length * PANEL * sizeof(word)), memset(lines, 0, sizeof lines);
            if (b->column_step != 1) {
                for (count i = 0; i < columns; i++) pack_line(lines[i], corner + i * b->column_step, depth, RIGHT);
                for (count k = 0; k < length; k++)
                    for (count i = 0; i < PANEL; i++) packed[k * PANEL + i] = lines[i][k];
            } else if (columns == PANEL) {
                pack_columns(packed, PANEL, corner, PANEL, depth, b->row_step, RIGHT);
            } else {
                pack_columns(packed, PANEL, corner, columns, depth, b->row_step, RIGHT);
            }
            if (OFFSET) add_offsets(packed, length - SCALED);
            packed += (length + OFFSET) * PANEL;
        }
}

/* The inner loop. `rows` and both pitches are constants wherever it is inlined, so the sums stay in registers. */
INLINE void tile(int rows, float *c, count c_step, int add, const real *a, count row_pitch, count word_pitch,
                 const real *panel, count depth) {
    sums left[ROWS], right[ROWS];
    EACH_ROW {
        left[row] = OFFSET ? *(const sums *)(panel + (depth + 1) * PANEL) : (sums){0};
        right[row] = OFFSET ? *(const sums *)(panel + (depth + 1) * PANEL + LANES) : (sums){0};
        __builtin_prefetch(c + row * c_step), __builtin_prefetch(c + row * c_step + PANEL - 1);
    }
#ifndef __clang__ /* It mixes the two passes, and runs out of registers. */
#pragma GCC unroll 2
#endif
    for (count k = 0; k < depth; k++, a += word_pitch, panel += PANEL) {
        floats first = *(const floats *)panel, second = *(const floats *)(panel + LANES);
        for (int line = 0; line < PANEL; line += 16) __builtin_prefetch(panel + 24 * PANEL + line);
        EACH_ROW {
            floats spread = spread_of(a + row * row_pitch);
            left[row] = multiply_add(left[row], spread, first);
            right[row] = multiply_add(right[row], spread, second);
            /* Without this, compilers load every row's word first, and then keep some of the sums in memory. */
            __asm__ volatile("" ::: "memory");
        }
    }
    EACH_ROW {
        floats *results = (floats *)(c + row * c_step);
        floats first = __builtin_convertvector(left[row], floats), second = __builtin_convertvector(right[row], floats);
        if (SCALED) {
            first *= a[row * row_pitch] * *(const floats *)panel;
            second *= a[row * row_pitch] * *(const floats *)(panel + LANES);
        }
        if (add) first += results[0], second += results[1];
        results[0] = first, results[1] = second;
    }
}

static void any_tile(count rows, float *c, count c_step, int add, const real *a, int transposed, const real *panel,
                     count depth) {
#define CASE(n) \
    if (n <= ROWS && rows == n) \
        transposed ? tile(n, c, c_step, add, a, 1, BLOCK, panel, depth) : tile(n, c, c_step, add, a, PITCH, 1, panel, depth);
    CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(11) CASE(12) CASE(13) CASE(14)
}

/* c (+)= a x packed. The rows of `c` must have room for whole panels, and one step of `a` must be 1. */
void multiply(const matrix *c, const matrix *a, const word *packed, count add) {
    _Alignas(64) word block[BLOCK * PITCH];
    count panels = parts(c->columns, PANEL), all_tiles = parts(a->rows, ROWS);
    int transposed = a->row_step == 1;
    for (count top = 0; top < a->columns; top += DEPTH * PER_WORD) {
        count values = least(DEPTH * PER_WORD, a->columns - top), depth = parts(values, PER_WORD);
        for (count first = 0; first < all_tiles; first += TILES) {
            count starts[TILES + 1], used = least(TILES, all_tiles - first);
            for (count t = 0; t <= used; t++) starts[t] = (first + t) * a->rows / all_tiles;  /* evenly: no thin tile */
            const float *corner = a->values + starts[0] * a->row_step + top * a->column_step;
            count rows = starts[used] - starts[0];
            if (!transposed)
                for (count i = 0; i < rows; i++) pack_line(block + i * PITCH, corner + i * a->row_step, values, LEFT);
            else if (starts[0] + BLOCK <= a->rows) pack_columns(block, BLOCK, corner, BLOCK, values, a->column_step, LEFT);
            else pack_columns(block, BLOCK, corner, rows, values, a->column_step, LEFT);
            for (count p = 0; p < panels; p++)
                for (count t = 0; t < used; t++)
                    any_tile(starts[t + 1] - starts[t], c->values + starts[t] * c->row_step + p * PANEL, c->row_step,
                             add || top, (real *)block + (starts[t] - starts[0]) * (transposed ? 1 : PITCH), transposed,
                             (const real *)packed + p * (depth + SCALED + OFFSET) * PANEL, depth);
        }
        packed += panels * (depth + SCALED + OFFSET) * PANEL;
    }
}
