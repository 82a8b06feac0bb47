/* The part of <CL/cl.h> that heat.c uses, so that the sample builds without OpenCL's headers. */
#include <stddef.h>
#include <stdint.h>

typedef void *cl_platform_id, *cl_device_id, *cl_context, *cl_command_queue, *cl_program;
typedef void *cl_kernel, *cl_mem, *cl_event;

#define CL_DEVICE_TYPE_DEFAULT 1
#define CL_MEM_READ_WRITE 1
#define CL_TRUE 1

int clGetPlatformIDs(unsigned, cl_platform_id *, unsigned *);
int clGetDeviceIDs(cl_platform_id, uint64_t, unsigned, cl_device_id *, unsigned *);
cl_context clCreateContext(const intptr_t *, unsigned, const cl_device_id *, void *, void *, int *);
cl_command_queue clCreateCommandQueue(cl_context, cl_device_id, uint64_t, int *);
cl_program clCreateProgramWithSource(cl_context, unsigned, const char **, const size_t *, int *);
int clBuildProgram(cl_program, unsigned, const cl_device_id *, const char *, void *, void *);
cl_kernel clCreateKernel(cl_program, const char *, int *);
cl_mem clCreateBuffer(cl_context, uint64_t, size_t, void *, int *);
int clSetKernelArg(cl_kernel, unsigned, size_t, const void *);
int clEnqueueNDRangeKernel(cl_command_queue, cl_kernel, unsigned, const size_t *, const size_t *,
                           const size_t *, unsigned, const cl_event *, cl_event *);
int clEnqueueReadBuffer(cl_command_queue, cl_mem, unsigned, size_t, size_t, void *, unsigned,
                        const cl_event *, cl_event *);
