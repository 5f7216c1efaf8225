/* Walks a model's first graph and its weights, as a program with its own kernels would. It needs only the reader. */
#include <stdio.h>
#include <stdlib.h>

#include "cbm.h"
#include "network.h"

static void check(cbm_status status) {
    char message[CBM_MESSAGE_BYTES];
    if (status == CBM_OK) return;
    fprintf(stderr, "error: %s\n", cbm_status_message(status, message, sizeof message));
    exit(1);
}

static void show_tensor(const cbm_model *model, const char *role, uint32_t number) {
    cbm_tensor_info tensor;
    check(cbm_tensor_describe(model, number, &tensor));
    printf("  %s type %d [", role, tensor.element_type);
    for (int axis = 0; axis < tensor.rank; axis++) printf(axis ? ", %u" : "%u", (unsigned)tensor.shape[axis]);
    if (tensor.is_constant) {
        const void *weights;
        size_t length;
        check(cbm_tensor_data(model, number, &weights, &length));
        printf("]: %zu bytes of weights at %p\n", length, weights);
    } else {
        printf("]: at %u in the arena\n", (unsigned)tensor.arena_offset);
    }
}

int main(void) {
    cbm_model model;
    cbm_graph_info graph;
    check(cbm_model_open(&model, network_model, sizeof network_model));
    check(cbm_graph_describe(&model, 0, &graph));
    for (uint32_t number = 0; number < graph.node_count; number++) {
        cbm_node_info node;
        check(cbm_node_describe(&model, 0, number, &node));
        printf("node %u: operator %#x%s\n", (unsigned)number, node.op, node.is_view ? ", a view" : "");
        for (uint32_t index = 0; index < node.input_count; index++) {
            uint32_t input;
            check(cbm_node_input(&model, 0, number, index, &input));
            show_tensor(&model, "reads", input);
        }
        show_tensor(&model, "writes", node.output);
    }
    return 0;
}
