/* An LSTM layer forwards and backwards, and the loss. plain.py is the same in torch, and the tests compare them.
 *
 * There is no padding. Examples are sorted longest first, step t has a row for each of the sizes[t] that are still
 * going, and the steps' rows follow each other. Gates are stacked as in torch: input, forget, cell, output.
 */
#include "product.h"

typedef struct {
    count steps, *sizes;
    matrix gates;   /* rows x 4 hidden. The backward pass turns them into their gradients. */
    matrix cells;   /* rows x hidden, like the next two */
    matrix outputs;
    matrix earlier; /* the output of the step before */
} layer;

INLINE float *row_of(const matrix *m, count row) { return m->values + row * m->row_step; }
INLINE matrix rows_of(const matrix *m, count first, count rows) {
    return (matrix){row_of(m, first), rows, m->columns, m->row_step, 1};
}

/* Within two parts in ten million, and unlike libm's, open to the vectoriser. NaN stays NaN. */
INLINE float exponential(float x) {
    x = x < -80.f ? -80.f : x;
    x = x > 80.f ? 80.f : x;
    float rounded = x * 1.44269504f + 12582912.f, twos = rounded - 12582912.f; /* 1.5 x 2^23 leaves no fraction */
    float r = x - twos * 0.693359375f + twos * 2.12194440e-4f, power;
    word exponent = (bits(rounded) + 127) << 23;
    memcpy(&power, &exponent, 4);
    return power * (1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f)))))));
}
INLINE float logistic(float x) { return 1 / (1 + exponential(-x)); }
INLINE float squashed(float x) { return 2 * logistic(2 * x) - 1; }

static void cell_forward(count n, float *restrict gates, const float *restrict drive, const float *restrict old,
                         float *restrict cell, float *restrict output) {
    for (count j = 0; j < 2 * n; j++) gates[j] = logistic(gates[j] + drive[j]);
    for (count j = 2 * n; j < 3 * n; j++) gates[j] = squashed(gates[j] + drive[j]);
    for (count j = 3 * n; j < 4 * n; j++) gates[j] = logistic(gates[j] + drive[j]);
    for (count j = 0; j < n; j++) cell[j] = gates[j] * gates[2 * n + j] + gates[n + j] * old[j];
    for (count j = 0; j < n; j++) output[j] = gates[3 * n + j] * squashed(cell[j]);
}

/* Row r's gates get row which[r] of `drives` from the input, and the last output times `recurrent`. */
void forward(const layer *l, const matrix *drives, const count *which, const word *recurrent, const float *zeros) {
    count n = l->cells.columns;
    for (count t = 0, first = 0; t < l->steps; first += l->sizes[t++]) {
        matrix gates = rows_of(&l->gates, first, l->sizes[t]), earlier = rows_of(&l->earlier, first, l->sizes[t]);
        if (t) multiply(&gates, &earlier, recurrent, 0);
        else memset(gates.values, 0, gates.rows * gates.row_step * sizeof(float));
        for (count row = first; row < first + l->sizes[t]; row++) {
            const float *old = t ? row_of(&l->cells, row - l->sizes[t - 1]) : zeros;
            float *output = row_of(&l->outputs, row);
            cell_forward(n, row_of(&l->gates, row), row_of(drives, which[row]), old, row_of(&l->cells, row), output);
            if (t + 1 < l->steps && row - first < l->sizes[t + 1])
                memcpy(row_of(&l->earlier, row + l->sizes[t]), output, n * sizeof(float));
        }
    }
}

static void cell_backward(count n, float *restrict in, float *restrict forget, float *restrict news, float *restrict out,
                          const float *restrict old, const float *restrict cell, const float *restrict d_output,
                          float *restrict d_cell) {
    for (count j = 0; j < n; j++) {
        float i = in[j], f = forget[j], g = news[j], o = out[j], shown = squashed(cell[j]);
        float d = d_cell[j] + d_output[j] * o * (1 - shown * shown);
        in[j] = d * g * i * (1 - i);
        forget[j] = d * old[j] * f * (1 - f);
        news[j] = d * i * (1 - g * g);
        out[j] = d_output[j] * shown * o * (1 - o);
        d_cell[j] = d * f;
    }
}

/* Uses up `d_outputs`, and adds to `d_drives`. `d_cells` has a row of zeros for each example. */
void backward(const layer *l, const matrix *d_outputs, const matrix *d_drives, const count *which,
              const word *recurrent, const matrix *d_cells, const float *zeros) {
    count n = l->cells.columns, first = l->gates.rows;
    for (count t = l->steps - 1; t >= 0; t--) {
        first -= l->sizes[t];
        for (count row = first; row < first + l->sizes[t]; row++) {
            float *restrict gates = row_of(&l->gates, row), *restrict d_drive = row_of(d_drives, which[row]);
            const float *old = t ? row_of(&l->cells, row - l->sizes[t - 1]) : zeros;
            cell_backward(n, gates, gates + n, gates + 2 * n, gates + 3 * n, old, row_of(&l->cells, row),
                          row_of(d_outputs, row), row_of(d_cells, row - first));
            for (count j = 0; j < 4 * n; j++) d_drive[j] += gates[j];
        }
        if (t) {
            matrix d_gates = rows_of(&l->gates, first, l->sizes[t]);
            matrix d_earlier = rows_of(d_outputs, first - l->sizes[t - 1], l->sizes[t]);
            multiply(&d_earlier, &d_gates, recurrent, 1);
        }
    }
}

/* The summed cross-entropy of logits + bias. Leaves `scale` times its gradient in `logits`, and adds it to `d_bias`. */
double cross_entropy(const matrix *logits, const float *restrict bias, float *restrict d_bias, const count *targets,
                     float scale) {
    double nats = 0;
    count n = logits->columns;
    for (count row = 0; row < logits->rows; row++) {
        float *restrict x = row_of(logits, row), top = -INFINITY, total = 0;
#pragma omp simd reduction(max : top)
        for (count j = 0; j < n; j++) x[j] += bias[j], top = x[j] > top ? x[j] : top;
        float right = x[targets[row]] - top;
#pragma omp simd reduction(+ : total)
        for (count j = 0; j < n; j++) total += x[j] = exponential(x[j] - top);
        nats += logf(total) - right;
        x[targets[row]] -= total;
        for (count j = 0; j < n; j++) d_bias[j] += x[j] *= scale / total;
    }
    return nats;
}

/* Vanishing gradients would otherwise slow x86 down a hundredfold. Returns what `restore_denormals` needs. */
count flush_denormals(void) {
#ifdef __SSE__
    count before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
#else
    return 0;
#endif
}

void restore_denormals(count before) {
#ifdef __SSE__
    _mm_setcsr(before);
#endif
}
