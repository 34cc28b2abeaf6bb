// Combines ROWS rows of WIDTH numbers in shared memory into the first, eight at a time. The whole block calls
// it once it has written them. Thread t then knows columns t, t + HONE_THREADS and so on.
template <int ROWS, int WIDTH, typename Combine> DEVICE void combine_rows(float *rows, Combine combine) {
    constexpr int LEFT = (ROWS + 7) / 8;
    __syncthreads();
    for (int at = threadIdx.x; at < LEFT * WIDTH && ROWS > 1; at += HONE_THREADS) {
        float value = rows[at];
#pragma unroll
        for (int i = 1; i < 8; i++) {
            if (at + i * LEFT * WIDTH < ROWS * WIDTH)
                value = combine(value, rows[at + i * LEFT * WIDTH]);
        }
        rows[at] = value;
    }
    if (LEFT > 1)
        combine_rows<LEFT, WIDTH>(rows, combine);
}

// Afterwards every thread may read all the sums.
template <int ROWS, int WIDTH> DEVICE void add_rows(void *rows) {
    combine_rows<ROWS, WIDTH>((float *)rows, [](float a, float b) { return a + b; });
    if (ROWS > 1)
        __syncthreads();
}
