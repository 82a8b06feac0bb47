/* A time loop: 2,000 steps of the heat equation on a 512 by 512 plate. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

enum { SIDE = 512, STEPS = 2000 };

static const char *source =
    "kernel void relax(global const float *in, global float *out) {\n"
    "    int x = get_global_id(0), y = get_global_id(1), n = get_global_size(0), at = y * n + x;\n"
    "    if (x && y && x < n - 1 && y < n - 1)\n"
    "        out[at] = (in[at - 1] + in[at + 1] + in[at - n] + in[at + n]) / 4;\n"
    "}\n";

int main(void) {
    static float plate[SIDE * SIDE];
    for (int x = 0; x < SIDE; x++) plate[x] = 100;
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, "", NULL, NULL)) return 1;
    cl_kernel relax = clCreateKernel(program, "relax", NULL);
    cl_mem buffers[2];
    for (int i = 0; i < 2; i++) buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof plate, plate, NULL);
    const size_t size[] = {SIDE, SIDE}, group[] = {32, 8};
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < 2; i++) clSetKernelArg(relax, i, sizeof *buffers, &buffers[(step + i) % 2]);
        if (clEnqueueNDRangeKernel(queue, relax, 2, NULL, size, group, 0, NULL, NULL)) return 1;
    }
    if (clEnqueueReadBuffer(queue, *buffers, CL_TRUE, 0, sizeof plate, plate, 0, NULL, NULL)) return 1;
    printf("%g\n", plate[10 * SIDE + SIDE / 2]);
}
