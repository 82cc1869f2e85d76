// A stand-in for the CUDA driver, and for the stream that XLA has on a GPU.
//
// It is compiled against NVIDIA's and XLA's own headers, so each signature, constant and structure
// here is theirs. It checks what it is given, and runs each kernel's threads on the CPU.

#define _GNU_SOURCE
#include <cuda.h>
#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "xla/ffi/api/c_api.h"

// What the tests set and read.
int stand_in_capability = 90;
CUresult stand_in_init_status, stand_in_launch_status;
bool stand_in_has_no_stream, stand_in_flushes_subnormals;
char stand_in_complaint[200];
int stand_in_launches;
long stand_in_threads[64];

#define REQUIRE(condition, otherwise)                                         \
  if (!(condition)) {                                                         \
    if (!*stand_in_complaint)                                                 \
      snprintf(stand_in_complaint, sizeof stand_in_complaint, "%s: not %s", __func__, #condition); \
    return otherwise;                                                         \
  }

// A library is its PTX, and the same kernel compiled for the CPU.
struct CUlib_st {
  char *ptx;
  void (*run)(void **arguments);
  struct CUlib_st *next;
};
struct CUkern_st {
  uint64_t magic;
  CUlibrary library;
  int parameters;
};
struct CUstream_st {
  int unused;
};
static const uint64_t MAGIC = 0x6b65726e656c;
static const int FIRST_DEVICE = 40;  // A handle is not the ordinal.
static CUlibrary libraries;
static bool is_initialised;

// One of XLA's buffers. For each byte: the thread that wrote it, and the one that read it.
typedef struct {
  char *start;
  size_t bytes;
  bool is_result;
  uint32_t *writers, *readers;
} Buffer;
static const uint32_t SEVERAL = -1;

// The call that this thread of XLA's is in.
static __thread struct {
  const XLA_FFI_CallFrame *frame;
  struct CUstream_st stream;
  Buffer *buffers;
  int count;
  uint32_t block, lane, thread;
  bool has_stored;
} call;

void stand_in_provide(const char *ptx, void (*run)(void **)) {
  CUlibrary library = malloc(sizeof *library);
  *library = (struct CUlib_st){strdup(ptx), run, libraries};
  libraries = library;
}

CUresult cuInit(unsigned int flags) {
  REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
  is_initialised = true;
  return stand_in_init_status;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_NO_DEVICE                 ? "CUDA_ERROR_NO_DEVICE"
          : error == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ? "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"
                                                        : NULL;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count) {
  REQUIRE(is_initialised, CUDA_ERROR_NOT_INITIALIZED);
  *count = 2;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  REQUIRE(0 <= ordinal && ordinal < 2, CUDA_ERROR_INVALID_DEVICE);
  *device = FIRST_DEVICE + ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  bool is_major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  REQUIRE(device == FIRST_DEVICE || device == FIRST_DEVICE + 1, CUDA_ERROR_INVALID_DEVICE);
  REQUIRE(is_major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
          CUDA_ERROR_INVALID_VALUE);
  int capability = device == FIRST_DEVICE ? 90 : stand_in_capability;
  *value = is_major ? capability / 10 : capability % 10;
  return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jit_options,
                           void **jit_values, unsigned int jit_count, CUlibraryOption *options,
                           void **values, unsigned int count) {
  REQUIRE(is_initialised, CUDA_ERROR_NOT_INITIALIZED);
  REQUIRE(!jit_options && !jit_values && !jit_count, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(!options && !values && !count, CUDA_ERROR_INVALID_VALUE);
  for (*library = libraries; *library && strcmp((*library)->ptx, code);)
    *library = (*library)->next;
  REQUIRE(*library, CUDA_ERROR_INVALID_PTX);
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
  char head[200];
  snprintf(head, sizeof head, ".visible .entry %s(", name);
  const char *at = strstr(library->ptx, head);
  REQUIRE(at, CUDA_ERROR_NOT_FOUND);
  *kernel = malloc(sizeof **kernel);
  **kernel = (struct CUkern_st){MAGIC, library, 0};
  for (const char *end = strchr(at, ')'); (at = strstr(at + 1, ".param ")) && at < end;) {
    REQUIRE(!strncmp(at, ".param .u64", 11), CUDA_ERROR_INVALID_VALUE);
    (*kernel)->parameters++;
  }
  return CUDA_SUCCESS;
}

static Buffer *buffer_at(const char *address, size_t bytes) {
  for (Buffer *buffer = call.buffers; buffer < call.buffers + call.count; buffer++)
    if (buffer->start <= address && address + bytes <= buffer->start + buffer->bytes) return buffer;
  return NULL;
}

uint32_t stand_in_block(void) { return call.block; }
uint32_t stand_in_lane(void) { return call.lane; }

// Threads that run one after another would hide a race, so a kernel reports each load and store.
void stand_in_access(const char *address, int64_t bytes, int32_t is_store) {
  Buffer *buffer = buffer_at(address, bytes);
  REQUIRE(buffer, );
  REQUIRE(buffer->is_result || !is_store, );
  REQUIRE((uintptr_t)address % (bytes < 8 ? bytes : 8) == 0, );
  if (!buffer->is_result) return;
  call.has_stored |= is_store;
  if (!buffer->writers) {
    buffer->writers = calloc(buffer->bytes, sizeof(uint32_t));
    buffer->readers = calloc(buffer->bytes, sizeof(uint32_t));
  }
  for (size_t k = address - buffer->start; bytes--; k++) {
    bool others_wrote = buffer->writers[k] && buffer->writers[k] != call.thread;
    bool others_read = buffer->readers[k] && buffer->readers[k] != call.thread;
    bool is_free_of_races = !others_wrote && !(is_store && others_read);
    REQUIRE(is_free_of_races, );
    if (is_store)
      buffer->writers[k] = call.thread;
    else
      buffer->readers[k] = others_read ? SEVERAL : call.thread;
  }
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                        void **arguments, void **extra) {
  CUkernel kernel = (CUkernel)function;
  REQUIRE(kernel->magic == MAGIC, CUDA_ERROR_INVALID_HANDLE);
  REQUIRE(stream == &call.stream, CUDA_ERROR_INVALID_HANDLE);
  REQUIRE(0 < grid_x && grid_x <= INT32_MAX && grid_y == 1 && grid_z == 1, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(0 < block_x && block_x <= 1024 && block_y == 1 && block_z == 1, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(!shared_bytes && !extra && 8 * kernel->parameters <= 4096, CUDA_ERROR_INVALID_VALUE);
  for (int k = 0; k < kernel->parameters; k++)
    REQUIRE(buffer_at(*(char **)arguments[k], 1), CUDA_ERROR_INVALID_VALUE);
  if (stand_in_launch_status) return stand_in_launch_status;

  long storers = 0;
  // XLA has the CPU flush subnormal numbers to zero, which a GPU does not.
  fenv_t before;
  fegetenv(&before);
  if (!stand_in_flushes_subnormals) fesetenv(FE_DFL_ENV);
  for (call.thread = grid_x * block_x; call.thread; call.thread--) {
    call.block = (call.thread - 1) / block_x;
    call.lane = (call.thread - 1) % block_x;
    call.has_stored = false;
    kernel->library->run(arguments);
    storers += call.has_stored;
  }
  int number = __atomic_fetch_add(&stand_in_launches, 1, __ATOMIC_RELAXED);
  if (number < 64) stand_in_threads[number] = storers;
  fesetenv(&before);
  for (Buffer *buffer = call.buffers; buffer < call.buffers + call.count; buffer++) {
    free(buffer->writers);
    free(buffer->readers);
    buffer->writers = buffer->readers = NULL;
  }
  return CUDA_SUCCESS;
}

static XLA_FFI_Error *create_error(XLA_FFI_Error_Create_Args *args) {
  REQUIRE(args->struct_size == XLA_FFI_Error_Create_Args_STRUCT_SIZE, NULL);
  REQUIRE(!args->extension_start && args->errc == XLA_FFI_Error_Code_INTERNAL, NULL);
  return call.frame->api->XLA_FFI_Error_Create(args);
}

static XLA_FFI_Error *get_stream(XLA_FFI_Stream_Get_Args *args) {
  REQUIRE(args->struct_size == XLA_FFI_Stream_Get_Args_STRUCT_SIZE, NULL);
  REQUIRE(!args->extension_start && args->ctx == call.frame->ctx, NULL);
  if (stand_in_has_no_stream) return call.frame->api->XLA_FFI_Stream_Get(args);
  args->stream = &call.stream;
  return NULL;
}

static Buffer buffer_of(const XLA_FFI_Buffer *given, bool is_result) {
  static const size_t widths[] = {
      [XLA_FFI_DataType_PRED] = 1, [XLA_FFI_DataType_S8] = 1,   [XLA_FFI_DataType_U8] = 1,
      [XLA_FFI_DataType_S16] = 2,  [XLA_FFI_DataType_U16] = 2,  [XLA_FFI_DataType_S32] = 4,
      [XLA_FFI_DataType_U32] = 4,  [XLA_FFI_DataType_F32] = 4,  [XLA_FFI_DataType_S64] = 8,
      [XLA_FFI_DataType_U64] = 8,  [XLA_FFI_DataType_F64] = 8,  [XLA_FFI_DataType_C64] = 8,
      [XLA_FFI_DataType_C128] = 16};
  size_t bytes = widths[given->dtype];
  for (int axis = 0; axis < given->rank; axis++) bytes *= given->dims[axis];
  return (Buffer){given->data, bytes, is_result};
}

// XLA calls this on a CPU, and it calls the handler as XLA would on a GPU.
XLA_FFI_Error *stand_in_execute(XLA_FFI_CallFrame *frame, XLA_FFI_Handler *handler) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata)
    return handler(frame);
  Buffer buffers[frame->rets.size + frame->args.size];
  call.frame = frame, call.buffers = buffers, call.count = 0;
  // The results come first, as an operand that is written in place is one of them too.
  for (int k = 0; k < frame->rets.size; k++)
    buffers[call.count++] = buffer_of(frame->rets.rets[k], true);
  for (int k = 0; k < frame->args.size; k++)
    buffers[call.count++] = buffer_of(frame->args.args[k], false);
  XLA_FFI_Api api = {.XLA_FFI_Error_Create = create_error, .XLA_FFI_Stream_Get = get_stream};
  XLA_FFI_CallFrame on_gpu = *frame;
  on_gpu.api = &api;
  return handler(&on_gpu);
}
