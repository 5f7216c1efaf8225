/* CBM: validates and runs .cbm neural networks in place, with no heap. Generated from capi/src; do not edit.
 *
 * - A function that returns cbm_status returns CBM_OK, or a code that cbm_status_message explains.
 * - You allocate the handles (cbm_model, cbm_session and so on), anywhere. Do not move or copy one that is open.
 * - What a handle was given (a file, an arena, a region, keys) must stay in place while the handle is in use, and a
 *   file must not change.
 * - A pointer must be null or point to as much memory as its type or length says. Null and misaligned pointers, short
 *   buffers and handles that are not open give errors.
 * - Threads may share a const handle. Any other is for one thread at a time.
 * - The reader-only library has the cbm_status, cbm_graph, cbm_node and cbm_tensor functions, and those of cbm_model
 *   but for check_whole and verify_signature.
 */

#ifndef CBM_H
#define CBM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Goes in front of an arena or a staging region. It is a Cortex-M7's cache line, and more than an arena needs. */
#if defined(__GNUC__)
#define CBM_ALIGNED __attribute__((aligned(32)))
#elif defined(__cplusplus)
#define CBM_ALIGNED alignas(32)
#else
#define CBM_ALIGNED _Alignas(32)
#endif

struct cbm_kernel;
#ifdef __cplusplus
extern "C" {
#endif
/* Every kernel, for a program that runs any model. */
extern const struct cbm_kernel *const cbm_all_kernels[];
#ifdef __cplusplus
}
#endif

#define CBM_OK 0
#define CBM_ERROR_NOT_CBM 1
#define CBM_ERROR_TEXT_MODE_DAMAGE 2
#define CBM_ERROR_UNSUPPORTED_VERSION 3
#define CBM_ERROR_TRUNCATED 4
#define CBM_ERROR_TRAILING_BYTES 5
#define CBM_ERROR_BAD_HEADER 6
#define CBM_ERROR_MISALIGNED 7
#define CBM_ERROR_METADATA_CHECKSUM 8
#define CBM_ERROR_DATA_CHECKSUM 9
#define CBM_ERROR_NON_ZERO_PADDING 10
#define CBM_ERROR_RECORD_OVERRUN 20
#define CBM_ERROR_UNKNOWN_RECORD 21
#define CBM_ERROR_BAD_RECORD_FLAGS 22
#define CBM_ERROR_RECORD_ORDER 23
#define CBM_ERROR_BAD_TABLE 24
#define CBM_ERROR_BAD_ROW 25
#define CBM_ERROR_BAD_INDEX 26
#define CBM_ERROR_BAD_TEXT 27
#define CBM_ERROR_KEY_ORDER 28
#define CBM_ERROR_COUNT_MISMATCH 29
#define CBM_ERROR_BAD_BLOB_LAYOUT 40
#define CBM_ERROR_UNKNOWN_ELEMENT_TYPE 41
#define CBM_ERROR_UNKNOWN_PACKING 42
#define CBM_ERROR_BAD_PACKING 43
#define CBM_ERROR_LENGTH_MISMATCH 44
#define CBM_ERROR_BAD_QUANTIZATION 45
#define CBM_ERROR_BAD_ACTIVATION 46
#define CBM_ERROR_BAD_GRAPH 60
#define CBM_ERROR_UNKNOWN_OPERATOR 61
#define CBM_ERROR_UNKNOWN_FUNCTION 62
#define CBM_ERROR_BAD_ARITY 63
#define CBM_ERROR_BAD_OPERAND_TYPE 64
#define CBM_ERROR_BAD_OPERAND_SHAPE 65
#define CBM_ERROR_BAD_PARAMETER 66
#define CBM_ERROR_OUTPUT_MISMATCH 67
#define CBM_ERROR_READ_BEFORE_WRITE 68
#define CBM_ERROR_OUTSIDE_ARENA 80
#define CBM_ERROR_BAD_PLACEMENT 81
#define CBM_ERROR_BAD_LIFETIME 82
#define CBM_ERROR_BAD_VIEW 83
#define CBM_ERROR_LIVE_DATA_OVERWRITTEN 84
#define CBM_ERROR_BAD_CONTRACT 100
#define CBM_ERROR_BAD_SELF_TEST 101
#define CBM_ERROR_METADATA_TOO_LARGE 120
#define CBM_ERROR_TOO_MANY_RECORDS 121
#define CBM_ERROR_RANK_TOO_HIGH 122
#define CBM_ERROR_TENSOR_TOO_LARGE 123
#define CBM_ERROR_TOO_MANY_INPUTS 124
#define CBM_ERROR_PLAN_TOO_DENSE 125
#define CBM_ERROR_NOT_CONSTANT 200
#define CBM_ERROR_WRONG_ELEMENT_TYPE 201
#define CBM_ERROR_BIG_ENDIAN_HOST 202
#define CBM_ERROR_NULL_POINTER 1000
#define CBM_ERROR_MISALIGNED_POINTER 1001
#define CBM_ERROR_NOT_OPEN 1002
#define CBM_ERROR_NOT_FOUND 1003
#define CBM_ERROR_WRONG_LENGTH 1004
#define CBM_ERROR_OVERLAP 1005
#define CBM_ERROR_NO_ONLY_GRAPH 1006
#define CBM_ERROR_TOO_MANY_KERNELS 1007
#define CBM_ERROR_INTERNAL 1099
#define CBM_ERROR_ARENA_TOO_SMALL 1100
#define CBM_ERROR_ARENA_MISALIGNED 1101
#define CBM_ERROR_MISSING_KERNEL 1102
#define CBM_ERROR_INPUT_NOT_SET 1103
#define CBM_ERROR_NOT_FINISHED 1104
#define CBM_ERROR_NO_SELF_TEST 1105
#define CBM_ERROR_SELF_TEST_FAILED 1106
#define CBM_ERROR_UNSIGNED 1200
#define CBM_ERROR_UNKNOWN_SCHEME 1201
#define CBM_ERROR_WRONG_KEY 1202
#define CBM_ERROR_ALTERED 1203
#define CBM_ERROR_ROLLBACK 1204
#define CBM_ERROR_FLASH 1300
#define CBM_ERROR_REGION_TOO_SMALL 1301
#define CBM_ERROR_REGION_MISALIGNED 1302
#define CBM_ERROR_BAD_COPY 1303
#define CBM_ERROR_BAD_LAYOUT 1400
#define CBM_ERROR_SLOT_TOO_SMALL 1401
#define CBM_ERROR_READ_BACK 1402
#define CBM_ERROR_WRONG_SHAPES 1403
#define CBM_ERROR_WRONG_ENCODING 1404
#define CBM_ERROR_NOT_RECEIVING 1405
#define CBM_ERROR_ON_TRIAL 1406
#define CBM_ERROR_NOT_CONFIRMED 1407
#define CBM_ERROR_NO_KEYS 1408
#define CBM_ERROR_KEYS_IGNORED 1409

#define CBM_TYPE_F32 1
#define CBM_TYPE_F16 2
#define CBM_TYPE_BF16 3
#define CBM_TYPE_F64 4
#define CBM_TYPE_I4 5
#define CBM_TYPE_I8 6
#define CBM_TYPE_I16 7
#define CBM_TYPE_I32 8
#define CBM_TYPE_I64 9
#define CBM_TYPE_U8 10
#define CBM_TYPE_U16 11
#define CBM_TYPE_U32 12
#define CBM_TYPE_U64 13
#define CBM_TYPE_BOOL 14

#define CBM_PACKING_PLAIN 0
#define CBM_PACKING_BLOCKED 1

#define CBM_OP_RESHAPE 1
#define CBM_OP_TRANSPOSE 2
#define CBM_OP_SLICE 3
#define CBM_OP_CONCAT 4
#define CBM_OP_PAD 5
#define CBM_OP_GATHER 6
#define CBM_OP_CAST 16
#define CBM_OP_QUANTIZE 17
#define CBM_OP_DEQUANTIZE 18
#define CBM_OP_LOOKUP 19
#define CBM_OP_UNARY 20
#define CBM_OP_BINARY 21
#define CBM_OP_COMPARE 22
#define CBM_OP_SELECT 23
#define CBM_OP_REDUCE 24
#define CBM_OP_ARG_MAX 25
#define CBM_OP_CONV 32
#define CBM_OP_DENSE 33
#define CBM_OP_MAT_MUL 34
#define CBM_OP_MAX_POOL 35
#define CBM_OP_AVERAGE_POOL 36
#define CBM_OP_SOFTMAX 37
#define CBM_OP_INTERPOLATE 38
#define CBM_OP_Q_CONV 64
#define CBM_OP_Q_DENSE 65
#define CBM_OP_Q_MAX_POOL 66
#define CBM_OP_Q_AVERAGE_POOL 67
#define CBM_OP_Q_SOFTMAX 68
#define CBM_OP_Q_ADD 69
#define CBM_OP_Q_MUL 70
#define CBM_OP_Q_SUM 71
#define CBM_OP_Q_BILINEAR 72

#define CBM_LAYOUT_NHWC 1
#define CBM_LAYOUT_NCHW 2

#define CBM_COLOR_GRAY 1
#define CBM_COLOR_RGB 2
#define CBM_COLOR_BGR 3

#define CBM_RESIZE_STRETCH 1
#define CBM_RESIZE_CROP 2
#define CBM_RESIZE_LETTERBOX 3

// The size of a buffer that holds any message of cbm_status_message.
#define CBM_MESSAGE_BYTES 160

// The most axes of a tensor.
#define CBM_MAX_RANK 8

// The code that runs one operator. `cbm embed` declares the ones that a model needs.
typedef struct cbm_kernel cbm_kernel;

// A pool of threads, which sessions may share. The library for microcontrollers has none.
typedef struct cbm_threads cbm_threads;

// CBM_OK, or a CBM_ERROR code. The numbers never change.
typedef uint32_t cbm_status;

// A validated file. It refers to the file's bytes, and copies none. It needs no closing.
typedef struct cbm_model {
    uint64_t alignment;
    size_t opaque[62];
} cbm_model;

// UTF-8 text in a file. It does not end with a zero: print it with "%.*s".
typedef struct cbm_text {
    // Not null, even for empty text.
    const char *bytes;
    // In bytes.
    size_t length;
} cbm_text;

// A graph. Graphs are numbered from 0, in order of name.
typedef struct cbm_graph_info {
    // No other graph in the file has it.
    struct cbm_text name;
    // All the RAM that it needs, apart from the stack and the handles.
    size_t arena_bytes;
    // For cbm_graph_input.
    uint32_t input_count;
    // For cbm_graph_output.
    uint32_t output_count;
    // Nodes are numbered from 0, in the order in which they run.
    uint32_t node_count;
} cbm_graph_info;

// One step of a graph.
typedef struct cbm_node_info {
    // A CBM_OP code.
    uint16_t op;
    // Whether its inputs already lie where its output does, so that it has nothing to do.
    bool is_view;
    // For cbm_node_input.
    uint32_t input_count;
    // The tensor that it writes.
    uint32_t output;
    // Where in the arena it may keep what it likes while it runs.
    uint32_t scratch_offset;
    // The size of that range.
    uint32_t scratch_bytes;
    // For cbm_node_parameters.
    size_t parameter_bytes;
} cbm_node_info;

// What a file holds.
typedef struct cbm_model_info {
    // Where the file lies.
    const void *bytes;
    // Its size.
    size_t length;
    // Zero in a file of weights.
    uint32_t graph_count;
    // Constants and activations.
    uint32_t tensor_count;
    // The constants are the first tensors.
    uint32_t constant_count;
} cbm_model_info;

// A graph that is ready to run in an arena. It needs the file's bytes, but not the cbm_model, and no closing.
typedef struct cbm_session {
    uint64_t alignment;
    size_t opaque[190];
} cbm_session;

// A NOR flash driver. Each function returns 0 for success. Staging needs only `read` and `read_size`.
typedef struct cbm_flash {
    // Passed to each function.
    void *context;
    // Where the processor sees offset 0. Slots need it, since their models run in place.
    const void *base;
    // The size of the flash.
    size_t total_size;
    // What the offset and length of a read must be multiples of.
    size_t read_size;
    // Likewise for a write.
    size_t write_size;
    // The size of each sector in the slots.
    size_t erase_size;
    // On flash with ECC, a half-written word must give an error or any bytes, but not a fault.
    int (*read)(void *context, uint32_t offset, uint8_t *bytes, size_t length);
    // Gets 32 bytes, aligned to 4, for a place that has not been written since it was erased.
    int (*write)(void *context, uint32_t offset, const uint8_t *bytes, size_t length);
    // Gets one sector.
    int (*erase)(void *context, uint32_t offset, size_t length);
} cbm_flash;

// Where a model is staged from: set `bytes` and `length`, or `flash` and `offset`.
typedef struct cbm_source {
    // Memory that starts with the model.
    const void *bytes;
    // Its size.
    size_t length;
    // A driver, which may use DMA. The region must then be aligned to 32, and hold the file rounded up to that.
    const struct cbm_flash *flash;
    // Where the model starts in that flash.
    uint32_t offset;
} cbm_source;

// A chip's CRC unit and data cache. Either function may be null, and so may a pointer to this struct.
typedef struct cbm_hooks {
    // Passed to each function.
    void *context;
    // Gives zlib's CRC-32 of the words' bytes.
    uint32_t (*checksum)(void *context, const uint32_t *words, size_t count);
    // Cleans, then invalidates, whole 32-byte lines of the data cache.
    void (*flush_cache)(void *context, size_t address, size_t length);
} cbm_hooks;

// Copies in RAM of the filters that a graph reads most often for their size.
typedef struct cbm_hot_weights {
    uint64_t alignment;
    size_t opaque[286];
} cbm_hot_weights;

// real = scale * (stored - zero_point)
typedef struct cbm_quantization {
    // Zero where there is no mapping.
    float scale;
    // The stored value that means zero.
    int32_t zero_point;
} cbm_quantization;

// A constant, whose data is in the file, or an activation, which lies in its graph's arena.
typedef struct cbm_tensor_info {
    // Empty if it has none.
    struct cbm_text name;
    // A CBM_TYPE code.
    uint16_t element_type;
    // Whether cbm_tensor_data gives its data.
    bool is_constant;
    // The number of axes.
    uint8_t rank;
    // The slowest axis comes first.
    uint32_t shape[CBM_MAX_RANK];
    // The mapping, if one serves the whole tensor.
    struct cbm_quantization quantization;
    // How many mappings cbm_tensor_channel_quantization gives; zero unless there is one for each channel.
    uint32_t channel_count;
    // The axis of those channels.
    uint8_t channel_axis;
    // The channels in each tile of a packed constant, as in spec/tensors.md.
    uint8_t output_block;
    // The weights of each channel in a tile.
    uint8_t reduction_block;
    // A CBM_PACKING code.
    uint16_t packing;
    // Where an activation starts in the arena.
    uint32_t arena_offset;
    // The bytes from one run along an activation's last axis to the next.
    uint32_t pitch;
} cbm_tensor_info;

// How an image becomes an input: each channel gets (pixel - mean) * scale, for pixels from 0 to 255.
typedef struct cbm_preprocessing {
    // A CBM_LAYOUT code.
    uint16_t layout;
    // A CBM_COLOR code.
    uint16_t color;
    // A CBM_RESIZE code.
    uint16_t resize;
    // The pixel value of letterbox borders.
    uint8_t fill;
    // For each channel, in the input's order.
    float mean[3];
    // Likewise. A channel that the input lacks has 0.
    float scale[3];
} cbm_preprocessing;

// An Ed25519 public key. `cbm embed --public-key` writes one.
typedef struct cbm_public_key {
    // Encoded as in RFC 8032.
    uint8_t bytes[32];
} cbm_public_key;

// The two slots, from one start of the firmware to the next.
typedef struct cbm_slots {
    uint64_t alignment;
    size_t opaque[158];
} cbm_slots;

// Where the two slots lie, and what the firmware demands of a model. `cbm embed` writes most of the values.
typedef struct cbm_slots_config {
    // The driver.
    struct cbm_flash flash;
    // May be null.
    const struct cbm_hooks *hooks;
    // Where each slot starts, as the driver counts.
    uint32_t slot_offsets[2];
    // The size of each: whole sectors, of which the last 96 bytes hold the slot's state.
    uint32_t slot_bytes;
    // The keys whose models it takes. The array must stay in place.
    const struct cbm_public_key *keys;
    // How many there are.
    size_t key_count;
    // The lowest rollback counter: that of the built-in model.
    uint32_t least_counter;
    // The firmware's kernels, ending with null.
    const struct cbm_kernel *const *kernels;
    // The size of its arena.
    size_t arena_bytes;
    // Stands for the types and shapes of the inputs and outputs.
    uint32_t interface_shapes;
    // Stands for their scales, zero points and preprocessing.
    uint32_t interface_encoding;
    // Set it only if the firmware reads those from the model; `interface_encoding` is then not checked.
    bool takes_any_encoding;
} cbm_slots_config;

// What cbm_slots_boot chose.
typedef struct cbm_boot {
    // Whether it opened a model. If not, open the one that the firmware was built with.
    bool has_model;
    // Whether this is that model's first boot. Unless it is confirmed, the next goes back to the one before.
    bool is_on_trial;
    // Why the newest model in the slots was not chosen, or CBM_OK.
    cbm_status passed_over;
} cbm_boot;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Gives the number of the graph with this name.
cbm_status cbm_graph_find(const struct cbm_model *model, const char *name, uint32_t *graph);

// Gives a graph's name and sizes.
cbm_status cbm_graph_describe(const struct cbm_model *model, uint32_t graph, struct cbm_graph_info *info);

// Gives the tensor that is a graph's input number `index`.
cbm_status cbm_graph_input(const struct cbm_model *model, uint32_t graph, uint32_t index, uint32_t *tensor);

// Gives the tensor that is a graph's output number `index`.
cbm_status cbm_graph_output(const struct cbm_model *model, uint32_t graph, uint32_t index, uint32_t *tensor);

// Gives a node's operator, its output and its scratch range.
cbm_status cbm_node_describe(const struct cbm_model *model, uint32_t graph, uint32_t node, struct cbm_node_info *info);

// Gives the tensor that is a node's input number `index`.
cbm_status cbm_node_input(const struct cbm_model *model,
                          uint32_t graph,
                          uint32_t node,
                          uint32_t index,
                          uint32_t *tensor);

// Copies a node's parameters, laid out as in spec/operators.md, into a buffer of at least its parameter_bytes.
cbm_status cbm_node_parameters(const struct cbm_model *model,
                               uint32_t graph,
                               uint32_t node,
                               void *buffer,
                               size_t capacity);

// Validates one whole file, which must lie at the alignment in its header, 16 by default. It reads only the metadata.
cbm_status cbm_model_open(struct cbm_model *model, const void *bytes, size_t length);

// Like cbm_model_open, for a file at the start of a larger slot.
cbm_status cbm_model_open_prefix(struct cbm_model *model, const void *slot, size_t length);

// Checks all the weights against their checksums.
cbm_status cbm_model_verify_data(const struct cbm_model *model);

// Tells where a file lies and what it holds.
cbm_status cbm_model_describe(const struct cbm_model *model, struct cbm_model_info *info);

// Gives the value of one of the user's metadata keys.
cbm_status cbm_model_metadata(const struct cbm_model *model, const char *key, struct cbm_text *value);

// Checks the arena, the kernels and all the weights, and makes a session.
//
// `graph` is a name, or null for the file's only graph. `arena` must be aligned to 16. `kernels` ends with null: it
// is the list from `cbm embed`, or cbm_all_kernels.
cbm_status cbm_session_open(struct cbm_session *session,
                            const struct cbm_model *model,
                            const char *graph,
                            void *arena,
                            size_t arena_bytes,
                            const struct cbm_kernel *const *kernels);

// Like cbm_session_open, for weights that have been checked already: to switch graphs, or after staging or a boot.
//
// Damaged weights then give wrong answers, though never a stray access.
cbm_status cbm_session_open_skipping_weight_checksums(struct cbm_session *session,
                                                      const struct cbm_model *model,
                                                      const char *graph,
                                                      void *arena,
                                                      size_t arena_bytes,
                                                      const struct cbm_kernel *const *kernels);

// Copies little-endian elements into an input, which they must fill exactly.
//
// A run reuses the inputs' memory, so set each before every run.
cbm_status cbm_session_set_input(struct cbm_session *session, uint32_t index, const void *data, size_t length);

// Gives an input's place in the arena, aligned to 16, for the caller to fill completely. It counts as set from now on.
cbm_status cbm_session_input(struct cbm_session *session, uint32_t index, void **data, size_t *length);

// Sets every input to what the self-test's generator gives for `seed`, as for a benchmark.
cbm_status cbm_session_generate_inputs(struct cbm_session *session, uint32_t seed);

// Runs all the nodes that have not yet run.
cbm_status cbm_session_run(struct cbm_session *session);

// Runs one node, so that other work can be done between nodes. With none left, it sets `is_finished`.
cbm_status cbm_session_step(struct cbm_session *session, bool *is_finished);

// Gives an output of the finished run, in the arena. It lasts until an input is next set.
cbm_status cbm_session_output(const struct cbm_session *session, uint32_t index, const void **data, size_t *length);

// Runs the graph once on generated inputs, and checks that this machine computes what the converter's did.
cbm_status cbm_session_self_test(struct cbm_session *session);

// Copies a model into `region`, checks every byte of the copy, and opens `model` on it.
cbm_status cbm_stage(struct cbm_model *model,
                     const struct cbm_source *source,
                     void *region,
                     size_t region_bytes,
                     const struct cbm_hooks *hooks);

// Like cbm_stage, but reads only the source's header if `region` already holds that model, whole.
//
// It relies on nothing else in RAM, so it serves after STANDBY or a reset. Open sessions again afterwards.
cbm_status cbm_restage(struct cbm_model *model,
                       const struct cbm_source *source,
                       void *region,
                       size_t region_bytes,
                       const struct cbm_hooks *hooks,
                       bool *was_whole);

// Checks that a model still matches all its checksums, as after STOP mode, or gives CBM_ERROR_BAD_COPY.
//
// Sessions on it may stay open.
cbm_status cbm_model_check_whole(const struct cbm_model *model, const struct cbm_hooks *hooks);

// Fills `region`, which must be aligned to 16, with a graph's busiest filters, and checks the copies.
cbm_status cbm_hot_weights_stage(struct cbm_hot_weights *hot,
                                 const struct cbm_model *model,
                                 uint32_t graph,
                                 void *region,
                                 size_t region_bytes,
                                 const struct cbm_hooks *hooks);

// Checks the copies, as after sleep, and makes them again if they have changed.
cbm_status cbm_hot_weights_restage(struct cbm_hot_weights *hot, const struct cbm_hooks *hooks, bool *was_whole);

// Like cbm_session_run, with the copies in place of their originals.
cbm_status cbm_hot_weights_run(const struct cbm_hot_weights *hot, struct cbm_session *session);

// Writes what a status means, and what to do about it, into `buffer`, cut to fit and ended with a zero.
//
// It returns `buffer`, or an empty string if that has no room. CBM_MESSAGE_BYTES holds any message.
const char *cbm_status_message(cbm_status status, char *buffer, size_t capacity);

// Gives the number of the tensor with this name.
cbm_status cbm_tensor_find(const struct cbm_model *model, const char *name, uint32_t *tensor);

// Gives a tensor's name, type and place.
cbm_status cbm_tensor_describe(const struct cbm_model *model, uint32_t tensor, struct cbm_tensor_info *info);

// Gives a constant's data, in place and aligned, once it has matched its checksum. Each call checks it again.
cbm_status cbm_tensor_data(const struct cbm_model *model, uint32_t tensor, const void **data, size_t *length);

// Gives the mapping of one channel, of a tensor that has one for each.
cbm_status cbm_tensor_channel_quantization(const struct cbm_model *model,
                                           uint32_t tensor,
                                           uint32_t channel,
                                           struct cbm_quantization *quantization);

// Gives the name of class number `index` of an output.
cbm_status cbm_tensor_label(const struct cbm_model *model, uint32_t tensor, uint32_t index, struct cbm_text *label);

// Tells how an image becomes this input, if the file says.
cbm_status cbm_tensor_preprocessing(const struct cbm_model *model,
                                    uint32_t tensor,
                                    struct cbm_preprocessing *preprocessing);

// Allocates a pool of `count` threads, or with 0, of one for each of the fastest cores. They start when first needed.
cbm_status cbm_threads_new(size_t count, struct cbm_threads **threads);

// Frees a pool that no session will use again. Null is allowed.
void cbm_threads_free(struct cbm_threads *threads);

// Runs a session on a pool, until it is opened again. The number of threads never changes a result.
cbm_status cbm_session_set_threads(struct cbm_session *session, const struct cbm_threads *threads);

// Checks that one of the keys signed every byte of the model, with a rollback counter of `least_counter` or more.
cbm_status cbm_model_verify_signature(const struct cbm_model *model,
                                      const struct cbm_public_key *keys,
                                      size_t key_count,
                                      uint32_t least_counter);

// Opens `model` on the newest slot that is confirmed or not yet tried, and that passes every check.
//
// Call it once for each start: a call uses up a new model's trial. A slot that fails is no error, but is passed over.
cbm_status cbm_slots_boot(struct cbm_slots *slots,
                          const struct cbm_slots_config *config,
                          struct cbm_model *model,
                          struct cbm_boot *boot);

// Like cbm_slots_boot, but takes any model, signed or not, of any age, and links no cryptography.
//
// It suits only a channel that is authenticated by other means. `config` must have no keys.
cbm_status cbm_slots_boot_trusting_anyone(struct cbm_slots *slots,
                                          const struct cbm_slots_config *config,
                                          struct cbm_model *model,
                                          struct cbm_boot *boot);

// Keeps the model that is on trial, for good. With none on trial, it does nothing.
cbm_status cbm_slots_confirm(struct cbm_slots *slots);

// Starts an update, or starts it again. What the spare slot held is lost; the running model is not touched.
cbm_status cbm_update_begin(struct cbm_slots *slots);

// Appends a chunk of any size, erasing as it goes and reading back what it writes.
cbm_status cbm_update_write(struct cbm_slots *slots, const void *chunk, size_t length);

// Checks the update, runs its self-test in `arena`, and only then commits it. The next boot tries it.
//
// A session that has the same arena loses what it kept there: open it again.
cbm_status cbm_update_finish(struct cbm_slots *slots, void *arena, size_t arena_bytes);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CBM_H */
