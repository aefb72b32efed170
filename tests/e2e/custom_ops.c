/* A library with one custom operator, test.ops.Twice, for float tensors.
 * The wheels hold no header, so it reaches ONNX Runtime's C API by position, which never changes. */
#include <stddef.h>
#include <stdint.h>

enum {
    CREATE_DOMAIN = 26, DOMAIN_ADD = 27, ADD_DOMAIN = 28, TENSOR_DATA = 51, RANK = 61, DIMENSIONS = 62,
    TYPE_AND_SHAPE = 65, GET_INPUT = 90, GET_OUTPUT = 91, RELEASE_TYPE_AND_SHAPE = 99
};
enum { API_VERSION = 1, FLOAT = 1, MOST_AXES = 8 };

static void **api;
#define CALL(position, ...) ((void *(*)(__VA_ARGS__))api[position])

static void *create_kernel(void *op, void *ort, void *info) { return op; }
static const char *name(void *op) { return "Twice"; }
static const char *provider(void *op) { return NULL; }
static int port_type(void *op, size_t index) { return FLOAT; }
static size_t port_count(void *op) { return 1; }
static int is_optional(void *op, size_t index) { return 0; }
static void destroy_kernel(void *kernel) {}

static void compute(void *kernel, void *context) {
    void *input, *output, *layout;
    float *x, *y;
    size_t rank, size = 1;
    int64_t shape[MOST_AXES];
    CALL(GET_INPUT, void *, size_t, void **)(context, 0, &input);
    CALL(TYPE_AND_SHAPE, void *, void **)(input, &layout);
    CALL(RANK, void *, size_t *)(layout, &rank);
    CALL(DIMENSIONS, void *, int64_t *, size_t)(layout, shape, rank);
    CALL(RELEASE_TYPE_AND_SHAPE, void *)(layout);
    CALL(GET_OUTPUT, void *, size_t, int64_t *, size_t, void **)(context, 0, shape, rank, &output);
    CALL(TENSOR_DATA, void *, float **)(input, &x);
    CALL(TENSOR_DATA, void *, float **)(output, &y);
    for (size_t axis = 0; axis < rank; axis++) size *= shape[axis];
    for (size_t at = 0; at < size; at++) y[at] = 2 * x[at];
}

static struct { uint32_t version; void *functions[64]; } twice = {
    API_VERSION,
    {create_kernel, name, provider, port_type, port_count, port_type, port_count, compute, destroy_kernel,
     is_optional, is_optional},
};

void *RegisterCustomOps(void *options, void **(**get_api)(uint32_t)) {
    static void *domain;
    api = (*get_api)(API_VERSION);
    if (!domain) {
        CALL(CREATE_DOMAIN, const char *, void **)("test.ops", &domain);
        CALL(DOMAIN_ADD, void *, void *)(domain, &twice);
    }
    return CALL(ADD_DOMAIN, void *, void *)(options, domain);
}
