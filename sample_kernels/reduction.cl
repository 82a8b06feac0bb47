/* Each work-group sums a part of `values`. A second launch, of one group, sums their sums. */
#define GROUP 64

void sum_part(global const float *values, global float *sums, int n, local float *partial)
{
    int lane = get_local_id(0), share = n / get_num_groups(0);
    global const float *part = values + get_group_id(0) * share;
    float sum = 0;
    for (int i = lane; i < share; i += GROUP)
        sum += part[i];
    partial[lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0) {
        for (int i = 1; i < GROUP; i++)
            sum += partial[i];
        sums[get_group_id(0)] = sum;
    }
}

kernel void first_pass(global const float *values, global float *sums, int n)
{
    local float partial[GROUP];
    sum_part(values, sums, n, partial);
}

kernel void second_pass(global const float *sums, global float *total, int n)
{
    local float partial[GROUP];
    sum_part(sums, total, n, partial);
}
