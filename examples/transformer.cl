// The kernels of Transformer.java. Each work item makes one element. A history holds WINDOW keys, then as many values.
#define ITEM get_global_id(0)

float row_times(global const float *matrix, global const float *vector) {
    float sum = 0;
    for (int column = 0; column < WIDTH; column++) sum += matrix[ITEM * WIDTH + column] * vector[column];
    return sum;
}

float inverse_rms(global const float *vector) {
    float sum = 0;
    for (int index = 0; index < WIDTH; index++) sum += vector[index] * vector[index];
    return rsqrt(sum / WIDTH + 1e-5f);
}

float swish(float value) { return value / (1 + exp(-value)); }

void push(global float *history, float key, float value) {
    for (int age = 2 * WINDOW - 1; age > 0; age--) history[age * WIDTH + ITEM] = history[(age - 1) * WIDTH + ITEM];
    history[ITEM] = key;
    history[WINDOW * WIDTH + ITEM] = value;
}

// Each element is a head of its own.
kernel void attend(global float *out, global const float *query, global const float *history) {
    float weights = 0, sum = 0;
    for (int age = 0; age < WINDOW; age++) {
        float weight = exp(query[ITEM] * history[age * WIDTH + ITEM] / 4);
        weights += weight;
        sum += weight * history[(WINDOW + age) * WIDTH + ITEM];
    }
    out[ITEM] = sum / weights;
}

// One operation each.

kernel void norm(global float *out, global const float *in) { out[0] = inverse_rms(in); }

kernel void scale(global float *out, global const float *in, global const float *factor) {
    out[ITEM] = in[ITEM] * factor[0];
}

kernel void matmul(global float *out, global const float *matrix, global const float *in) {
    out[ITEM] = row_times(matrix, in);
}

kernel void remember(global float *history, global const float *key, global const float *value) {
    push(history, key[ITEM], value[ITEM]);
}

kernel void silu(global float *out, global const float *in) { out[ITEM] = swish(in[ITEM]); }

kernel void multiply(global float *out, global const float *left, global const float *right) {
    out[ITEM] = left[ITEM] * right[ITEM];
}

kernel void add(global float *state, global const float *in) { state[ITEM] += in[ITEM]; }

// The same, fused.

kernel void norm_qkv(global float *query, global float *history, global const float *state,
                     global const float *queries, global const float *keys, global const float *values) {
    float factor = inverse_rms(state);
    query[ITEM] = factor * row_times(queries, state);
    push(history, factor * row_times(keys, state), factor * row_times(values, state));
}

kernel void norm_gate(global float *out, global const float *state, global const float *gates, global const float *ups) {
    float factor = inverse_rms(state);
    out[ITEM] = swish(factor * row_times(gates, state)) * factor * row_times(ups, state);
}

kernel void matmul_add(global float *state, global const float *matrix, global const float *in) {
    state[ITEM] += row_times(matrix, in);
}
