/* Heat spreads around a ring. This is a library (heat_open, heat_solve) and a program:
   heat CELLS STEPS. Like most OpenCL hosts, it asks for no profiling and no events. */
#include <stdio.h>
#include <stdlib.h>

#include "opencl.h"

static const char *SOURCE =
    "kernel void ignite(global float *to) { to[get_global_id(0)] = get_global_id(0) == 0; }\n"
    "kernel void diffuse(global float *to, global const float *from) {\n"
    "    uint i = get_global_id(0), last = get_global_size(0) - 1;\n"
    "    to[i] = 0.5f * from[i] + 0.25f * (from[i ? i - 1 : last] + from[i < last ? i + 1 : 0]);\n"
    "}\n";

static cl_command_queue queue;
static cl_kernel ignite, diffuse;
static cl_mem ring[2];
static size_t cells;

#define TRY(status) \
    if ((error = (status))) return error

/* Both functions return 0, or an OpenCL error code. */
int heat_open(cl_device_id device, size_t size) {
    int error;
    cells = size;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    if (!error) queue = clCreateCommandQueue(context, device, 0, &error);
    TRY(error);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, &error);
    TRY(error ? error : clBuildProgram(program, 1, &device, "", NULL, NULL));
    ignite = clCreateKernel(program, "ignite", &error);
    if (!error) diffuse = clCreateKernel(program, "diffuse", &error);
    for (int i = 0; i < 2 && !error; i++)
        ring[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, cells * sizeof(float), NULL, &error);
    return error;
}

/* Puts all the heat into the first cell, and gives the share that is still there after `steps`. */
int heat_solve(int steps, float *share) {
    int error;
    TRY(clSetKernelArg(ignite, 0, sizeof(cl_mem), &ring[0]));
    TRY(clEnqueueNDRangeKernel(queue, ignite, 1, NULL, &cells, NULL, 0, NULL, NULL));
    for (int step = 0; step < steps; step++) {
        TRY(clSetKernelArg(diffuse, 0, sizeof(cl_mem), &ring[(step + 1) % 2]));
        TRY(clSetKernelArg(diffuse, 1, sizeof(cl_mem), &ring[step % 2]));
        TRY(clEnqueueNDRangeKernel(queue, diffuse, 1, NULL, &cells, NULL, 0, NULL, NULL));
    }
    return clEnqueueReadBuffer(
        queue, ring[steps % 2], CL_TRUE, 0, sizeof *share, share, 0, NULL, NULL);
}

int main(int count, char **arguments) {
    if (count != 3) return fputs("usage: heat CELLS STEPS\n", stderr), 2;
    cl_platform_id platform;
    cl_device_id device;
    float share;
    int error = clGetPlatformIDs(1, &platform, NULL);
    if (!error) error = clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL);
    if (!error) error = heat_open(device, strtoul(arguments[1], NULL, 10));
    if (!error) error = heat_solve(atoi(arguments[2]), &share);
    if (error) return fprintf(stderr, "OpenCL error %d\n", error), 1;
    printf("%f\n", share);
    return 0;
}
