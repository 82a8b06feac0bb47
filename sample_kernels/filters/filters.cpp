// Like most OpenCL hosts, this one asks for no profiling and no events.
#include "filters.h"

#include <CL/cl.h>

#include <fstream>
#include <stdexcept>
#include <string>

namespace {

void check(cl_int error) {
    if (error) throw std::runtime_error("OpenCL error " + std::to_string(error));
}

struct Device {
    Device() {
        cl_platform_id platforms[8];
        cl_uint count = 0;
        cl_device_id id = nullptr;
        check(clGetPlatformIDs(8, platforms, &count));
        for (cl_uint i = 0; i < count && i < 8 && !id; i++)
            clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_DEFAULT, 1, &id, nullptr);
        cl_int error;
        context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, &error);
        check(error);
        queue = clCreateCommandQueue(context, id, 0, &error);
        check(error);
        std::string source;
        std::getline(std::ifstream(KERNEL_FILE), source, '\0');
        const char *text = source.c_str();
        program = clCreateProgramWithSource(context, 1, &text, nullptr, &error);
        check(error ? error : clBuildProgram(program, 1, &id, "", nullptr, nullptr));
    }
    cl_context context;
    cl_command_queue queue;
    cl_program program;
};

}  // namespace

Image apply(const char *filter, Image image) {
    static Device device;
    cl_int error;
    cl_kernel kernel = clCreateKernel(device.program, filter, &error);
    check(error);
    float *pixels = image.pixels.data();
    size_t bytes = image.pixels.size() * sizeof(float), side = image.side;
    cl_mem in = clCreateBuffer(device.context, CL_MEM_COPY_HOST_PTR, bytes, pixels, &error);
    check(error);
    cl_mem out = clCreateBuffer(device.context, CL_MEM_WRITE_ONLY, bytes, nullptr, &error);
    check(error);
    check(clSetKernelArg(kernel, 0, sizeof in, &in));
    check(clSetKernelArg(kernel, 1, sizeof out, &out));
    check(clSetKernelArg(kernel, 2, sizeof image.side, &image.side));
    size_t global[] = {side, side}, local[] = {32, 4};
    check(clEnqueueNDRangeKernel(
        device.queue, kernel, 2, nullptr, global, local, 0, nullptr, nullptr));
    check(clEnqueueReadBuffer(device.queue, out, CL_TRUE, 0, bytes, pixels, 0, nullptr, nullptr));
    clReleaseMemObject(in);
    clReleaseMemObject(out);
    clReleaseKernel(kernel);
    return image;
}
