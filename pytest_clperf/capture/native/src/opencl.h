/* The part of OpenCL that the recorder uses, so that it builds without OpenCL's headers. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_flags;
typedef void *handle; /* any OpenCL object */

enum {
    CL_SUCCESS = 0,
    CL_DEVICE_NOT_FOUND = -1,
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
    CL_OUT_OF_RESOURCES = -5,
    CL_OUT_OF_HOST_MEMORY = -6,
    CL_PROFILING_INFO_NOT_AVAILABLE = -7,
    CL_INVALID_VALUE = -30,
    CL_INVALID_DEVICE_TYPE = -31,
    CL_INVALID_PROGRAM_EXECUTABLE = -45,
    CL_INVALID_KERNEL_ARGS = -52,
    CL_INVALID_WORK_DIMENSION = -53,
    CL_INVALID_OPERATION = -59,
    CL_INVALID_BUFFER_SIZE = -61,
    CL_PLATFORM_NOT_FOUND_KHR = -1001,
    CL_COMPLETE = 0,
    CL_RUNNING = 1,

    CL_QUEUE_OUT_OF_ORDER = 1,
    CL_QUEUE_PROFILING_ENABLE = 2,
    CL_QUEUE_ON_DEVICE = 4,
    CL_MEM_READ_WRITE = 1,
    CL_MEM_WRITE_ONLY = 2,
    CL_MEM_READ_ONLY = 4,
    CL_MEM_USE_HOST_PTR = 8,
    CL_MEM_COPY_HOST_PTR = 32,
    CL_MEM_HOST_CANNOT_READ = 128 | 512,
    CL_MEM_HOST_IS_RESTRICTED = 128 | 256 | 512,
    CL_MAP_READ = 1,
    CL_MAP_WRITE = 2,
    CL_MAP_WRITE_INVALIDATE_REGION = 4,
    CL_MIGRATE_MEM_OBJECT_HOST = 1,
    CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED = 2,
    CL_DEVICE_TYPE_DEFAULT = 1,
    CL_DEVICE_TYPE_CPU = 2,
    CL_DEVICE_TYPE_GPU = 4,
    CL_DEVICE_TYPE_CUSTOM = 16,
    CL_EXEC_NATIVE_KERNEL = 2,
    CL_DEVICE_TYPE_ORDINARY = 1 | 2 | 4 | 8, /* default, CPU, GPU and accelerator */

    CL_PLATFORM_VERSION = 0x0901,
    CL_PLATFORM_NAME = 0x0902,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_MEM_BASE_ADDR_ALIGN = 0x1019,
    CL_DEVICE_EXECUTION_CAPABILITIES = 0x1029,
    CL_DEVICE_NAME = 0x102B,
    CL_DEVICE_PLATFORM = 0x1031,
    CL_DEVICE_PARENT_DEVICE = 0x1042,
    CL_DEVICE_REFERENCE_COUNT = 0x1047,
    CL_DEVICE_MAX_ON_DEVICE_QUEUES = 0x1051,
    CL_CONTEXT_REFERENCE_COUNT = 0x1080,
    CL_CONTEXT_DEVICES = 0x1081,
    CL_CONTEXT_PLATFORM = 0x1084,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_QUEUE_REFERENCE_COUNT = 0x1092,
    CL_QUEUE_PROPERTIES = 0x1093,
    CL_QUEUE_PROPERTIES_ARRAY = 0x1098,
    CL_MEM_TYPE = 0x1100,
    CL_MEM_SIZE = 0x1102,
    CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
    CL_IMAGE_FORMAT = 0x1110,
    CL_IMAGE_ELEMENT_SIZE = 0x1111,
    CL_IMAGE_WIDTH = 0x1114, /* HEIGHT, DEPTH and ARRAY_SIZE follow */
    CL_DEPTH = 0x10BD,
    CL_MEM_OBJECT_IMAGE2D = 0x10F1,
    CL_MEM_OBJECT_IMAGE3D = 0x10F2,
    CL_MEM_OBJECT_IMAGE1D_ARRAY = 0x10F5,
    CL_SAMPLER_NORMALIZED_COORDS = 0x1152, /* ADDRESSING_MODE and FILTER_MODE follow */
    CL_PROGRAM_REFERENCE_COUNT = 0x1160,
    CL_PROGRAM_CONTEXT = 0x1161,
    CL_PROGRAM_NUM_DEVICES = 0x1162,
    CL_PROGRAM_DEVICES = 0x1163,
    CL_PROGRAM_SOURCE = 0x1164,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_PROGRAM_NUM_KERNELS = 0x1167,
    CL_PROGRAM_BUILD_OPTIONS = 0x1182,
    CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE = 0x1185,
    CL_KERNEL_FUNCTION_NAME = 0x1190,
    CL_KERNEL_NUM_ARGS = 0x1191,
    CL_KERNEL_REFERENCE_COUNT = 0x1192,
    CL_KERNEL_CONTEXT = 0x1193,
    CL_KERNEL_PROGRAM = 0x1194,
    CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2,
    CL_KERNEL_PRIVATE_MEM_SIZE = 0x11B4,
    CL_EVENT_COMMAND_QUEUE = 0x11D0,
    CL_EVENT_COMMAND_TYPE = 0x11D1,
    CL_EVENT_REFERENCE_COUNT = 0x11D2,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
    CL_COMMAND_NDRANGE_KERNEL = 0x11F0,
    CL_COMMAND_NATIVE_KERNEL = 0x11F2,
    CL_PROFILING_COMMAND_QUEUED = 0x1280, /* SUBMIT, START and END follow */
    CL_PROFILING_COMMAND_END = 0x1283,
    CL_PROFILING_COMMAND_COMPLETE = 0x1284,
    TARGET_KERNEL_CODE = 0x7FFF0001, /* two work-group queries that only the server knows */
    TARGET_KERNEL_LOCAL_BYTES = 0x7FFF0002,
};
#define CL_DEVICE_TYPE_ALL 0xFFFFFFFFu

/* The start of cl_image_desc. */
typedef struct {
    cl_uint type;
    size_t width, height, depth, layers;
} ImageShape;

/* Each function's place in a dispatch table (cl_khr_icd). Its name here lacks the `cl`. */
enum {
    at_GetPlatformInfo = 1, at_GetDeviceIDs, at_GetDeviceInfo, at_CreateContext,
    at_CreateContextFromType, at_RetainContext, at_ReleaseContext, at_GetContextInfo,
    at_CreateCommandQueue = 9, at_RetainCommandQueue, at_ReleaseCommandQueue, at_GetCommandQueueInfo,
    at_SetCommandQueueProperty = 13,
    at_CreateBuffer = 14, at_CreateImage2D, at_CreateImage3D, at_RetainMemObject, at_ReleaseMemObject,
    at_GetSupportedImageFormats = 19,
    at_GetMemObjectInfo = 20, at_GetImageInfo, at_CreateSampler, at_RetainSampler, at_ReleaseSampler,
    at_GetSamplerInfo = 25, at_CreateProgramWithSource, at_CreateProgramWithBinary,
    at_RetainProgram = 28, at_ReleaseProgram, at_BuildProgram,
    at_GetProgramInfo = 32, at_GetProgramBuildInfo, at_CreateKernel, at_CreateKernelsInProgram,
    at_RetainKernel = 36, at_ReleaseKernel, at_SetKernelArg, at_GetKernelInfo,
    at_GetKernelWorkGroupInfo = 40, at_WaitForEvents, at_GetEventInfo, at_RetainEvent,
    at_ReleaseEvent = 44, at_GetEventProfilingInfo, at_Flush, at_Finish,
    at_EnqueueReadBuffer = 48, at_EnqueueWriteBuffer, at_EnqueueCopyBuffer, at_EnqueueReadImage,
    at_EnqueueWriteImage, at_EnqueueCopyImage, at_EnqueueCopyImageToBuffer,
    at_EnqueueCopyBufferToImage, at_EnqueueMapBuffer, at_EnqueueMapImage, at_EnqueueUnmapMemObject,
    at_EnqueueNDRangeKernel = 59, at_EnqueueTask, at_EnqueueNativeKernel, at_EnqueueMarker,
    at_EnqueueWaitForEvents = 63, at_EnqueueBarrier,
    at_EnqueueAcquireGLObjects = 72, at_EnqueueReleaseGLObjects,
    at_SetEventCallback = 81, at_CreateSubBuffer,
    at_CreateUserEvent = 84, at_SetUserEventStatus, at_EnqueueReadBufferRect,
    at_EnqueueWriteBufferRect, at_EnqueueCopyBufferRect,
    at_ReleaseDevice = 95,
    at_CreateImage = 96, at_CreateProgramWithBuiltInKernels, at_CompileProgram, at_LinkProgram,
    at_GetKernelArgInfo = 101, at_EnqueueFillBuffer, at_EnqueueFillImage, at_EnqueueMigrateMemObjects,
    at_EnqueueMarkerWithWaitList = 105, at_EnqueueBarrierWithWaitList,
    at_GetExtensionFunctionAddressForPlatform = 107,
    ENTRIES_1_2,
    at_EnqueueAcquireEGLObjectsKHR = 120, at_EnqueueReleaseEGLObjectsKHR,
    at_CreateCommandQueueWithProperties = 123, at_CreatePipe,
    at_SVMAlloc = 126, at_SVMFree, at_EnqueueSVMFree, at_EnqueueSVMMemcpy, at_EnqueueSVMMemFill,
    at_EnqueueSVMMap = 131, at_EnqueueSVMUnmap, at_CreateSamplerWithProperties,
    at_SetKernelArgSVMPointer = 134, at_SetKernelExecInfo,
    ENTRIES_2_0,
    at_CloneKernel = 137, at_CreateProgramWithIL, at_EnqueueSVMMigrateMem,
    at_GetKernelSubGroupInfo = 142,
    ENTRIES_2_1,
    at_CreateBufferWithProperties = 146, at_CreateImageWithProperties,
    ENTRIES_3_0,
};

/* The last parameters of every query, and of every command. */
#define QUERY cl_uint name, size_t size, void *value, size_t *size_out
#define EVENTS cl_uint wait_count, const handle *wait_list, handle *event

/* The functions that the recorder calls outside their own hooks. */
typedef cl_int Query(handle, QUERY);
Query GetPlatformInfo, GetDeviceInfo, GetContextInfo, GetCommandQueueInfo, GetMemObjectInfo,
    GetImageInfo, GetSamplerInfo, GetProgramInfo, GetKernelInfo, GetEventInfo, GetEventProfilingInfo;
cl_int GetProgramBuildInfo(handle, handle device, QUERY);
cl_int GetKernelWorkGroupInfo(handle, handle device, QUERY);
cl_int RetainProgram(handle), ReleaseProgram(handle), RetainEvent(handle), ReleaseEvent(handle);
typedef void EventCallback(handle event, cl_int status, void *data);
cl_int SetEventCallback(handle, cl_int, EventCallback *, void *);
cl_int Flush(handle), Finish(handle), WaitForEvents(cl_uint, const handle *);
cl_int RetainCommandQueue(handle), ReleaseCommandQueue(handle), ReleaseMemObject(handle);
cl_int EnqueueReadBuffer(handle, handle, cl_uint, size_t, size_t, void *, EVENTS);
cl_int EnqueueCopyBuffer(handle, handle, handle, size_t, size_t, size_t, EVENTS);
cl_int EnqueueFillBuffer(handle, handle, const void *, size_t, size_t, size_t, EVENTS);
cl_int EnqueueCopyImageToBuffer(handle, handle, handle, const size_t *, const size_t *, size_t, EVENTS);
cl_int EnqueueSVMMemcpy(handle, cl_uint, void *, const void *, size_t, EVENTS);
cl_int EnqueueMarkerWithWaitList(handle, EVENTS);
cl_int SetKernelArg(handle, cl_uint, size_t, const void *);
cl_int EnqueueNDRangeKernel(
    handle, handle, cl_uint, const size_t *, const size_t *, const size_t *, EVENTS);
cl_int EnqueueNativeKernel(handle, void *, void *, size_t, cl_uint, const handle *, const void **, EVENTS);
cl_int ReleaseContext(handle), ReleaseKernel(handle), SetKernelArgSVMPointer(handle, cl_uint, const void *);
cl_int GetSupportedImageFormats(handle, cl_flags, cl_uint, cl_uint, cl_uint (*)[2], cl_uint *);
void *EnqueueMapBuffer(handle, handle, cl_uint, cl_flags, size_t, size_t, EVENTS, cl_int *);
cl_int EnqueueUnmapMemObject(handle, handle, void *, EVENTS);
cl_int GetDeviceIDs(handle, cl_flags, cl_uint, handle *, cl_uint *);
cl_int EnqueueCopyBufferToImage(handle, handle, handle, size_t, const size_t *, const size_t *, EVENTS);
cl_int BuildProgram(handle, cl_uint, const handle *, const char *, void *, void *);
handle CreateProgramWithSource(handle, cl_uint, const char **, const size_t *, cl_int *);
handle CreateKernel(handle, const char *, cl_int *);
handle CreateCommandQueue(handle, handle, cl_flags, cl_int *);
handle CreateBuffer(handle, cl_flags, size_t, void *, cl_int *);
handle CreateContext(const intptr_t *, cl_uint, const handle *, void *, void *, cl_int *);
