/* Counts the elements in which the matrix product differs from three plain loops, over many shapes. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

typedef ptrdiff_t Py_ssize_t;
#include "operant_matrix.h"

enum { PITCH = 144, SIZE = 32 * PITCH };
static float a[SIZE], b[SIZE], c[SIZE], start[SIZE], gate[SIZE];

static long differences(const operant_product *p) {
    long count = 0;
    operant_multiply(p);
    for (int i = 0; i < p->rows; i++)
        for (int j = 0; j < p->columns; j++) {
            float sum = p->start ? start[i * p->start_pitch + j] : 0;
            for (int k = 0; k < p->depth; k++)
                sum = __builtin_fmaf(a[i * p->a_row + k * p->a_step], b[k * PITCH + j], sum);
            if ((p->rectify && sum < 0) || (p->gate && gate[i * PITCH + j] <= 0)) sum = 0;
            count += sum != c[i * PITCH + j];
        }
    memcpy(c, start, sizeof c);
    operant_add_rows(c, b, p->rows, p->columns, PITCH);
    for (int j = 0; j < p->columns; j++) {
        float sum = start[j];
        for (int i = 0; i < p->rows; i++) sum += b[i * PITCH + j];
        count += sum != c[j];
    }
    return count;
}

int main(void) {
    float *filled[] = {a, b, start, gate};
    for (int k = 0; k < 4 * SIZE; k++) filled[k % 4][k / 4] = (float)rand() / (float)RAND_MAX - 0.5f;
    long count = 0, cases = 0;
    for (int rows = 1; rows <= 17; rows++)
        for (int columns = 1; columns <= 130; columns++, cases++) {
            operant_product p = {rows, columns, rand() % 9, a, PITCH, 1, b, PITCH, c, PITCH};
            if (rand() % 2) p.a_row = 1, p.a_step = PITCH;
            p.start = rand() % 3 ? start : NULL;
            p.start_pitch = rand() % 2 * PITCH;
            p.rectify = rand() % 2;
            p.gate = rand() % 2 ? gate : NULL;
            count += differences(&p);
        }
    printf("%ld differences in %ld cases\n", count, cases);
}
