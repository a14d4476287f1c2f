/* The gradient of a one-layer network, for a CPU on which there is no Python to call the kernel. See test_kernel_on_arm.py. */
#include <stdio.h>
#include <stdlib.h>

#include "lstm.c"

static matrix zeros(count rows, count columns) {
    count pitch = parts(columns, PANEL) * PANEL;
    return (matrix){calloc(rows * pitch, sizeof(float)), rows, columns, pitch, 1};
}

static matrix transposed(matrix m) { return (matrix){m.values, m.columns, m.rows, m.column_step, m.row_step}; }

static word *packed(matrix m) {
    word *words = calloc(packed_words(m.rows, m.columns), sizeof(word));
    pack(words, &m);
    return words;
}

static matrix product(matrix left, matrix right) {
    matrix result = zeros(left.rows, right.columns);
    multiply(&result, &left, packed(right), 0);
    return result;
}

static count *read_counts(count length) {
    count *counts = calloc(length, sizeof(count));
    fread(counts, sizeof(count), length, stdin);
    return counts;
}

static matrix read_matrix(count rows, count columns) {
    matrix m = zeros(rows, columns);
    for (count row = 0; row < rows; row++) fread(row_of(&m, row), sizeof(float), columns, stdin);
    return m;
}

static void write_matrix(matrix m) {
    for (count row = 0; row < m.rows; row++) fwrite(row_of(&m, row), sizeof(float), m.columns, stdout);
}

int main(void) {
    count *shape = read_counts(4), symbols = shape[0], hidden = shape[1], steps = shape[2], rows = shape[3];
    count *sizes = read_counts(steps), *inputs = read_counts(rows), *targets = read_counts(rows);
    matrix drives = read_matrix(symbols, 4 * hidden), recurrent = read_matrix(4 * hidden, hidden);
    matrix output = read_matrix(symbols, hidden), bias = read_matrix(1, symbols);
    matrix d_drives = zeros(symbols, 4 * hidden), d_bias = zeros(1, symbols), d_cells = zeros(sizes[0], hidden);
    layer l = {steps, sizes, zeros(rows, 4 * hidden), zeros(rows, hidden), zeros(rows, hidden), zeros(rows, hidden)};

    forward(&l, &drives, inputs, packed(transposed(recurrent)), zeros(1, hidden).values);
    matrix logits = product(l.outputs, transposed(output));
    cross_entropy(&logits, bias.values, d_bias.values, targets, 1);
    matrix d_outputs = product(logits, output);
    backward(&l, &d_outputs, &d_drives, inputs, packed(recurrent), &d_cells, zeros(1, hidden).values);

    write_matrix(product(transposed(l.gates), l.earlier));
    write_matrix(product(transposed(logits), l.outputs));
    write_matrix(d_bias);
    write_matrix(d_drives);
}
