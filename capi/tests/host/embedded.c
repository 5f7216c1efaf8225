/* Compiles what `cbm embed` writes for awkward names, as C and as C++, and runs it. */
#include <assert.h>
#include <string.h>

#include "awkward.h"
#include "cbm.h"

int main(void) {
    static const char name[] = "*/ \"\\\n?\?/ \xC3\xA9\xE2\x80\xAE" "1";
    static const char *const labels[] = AWKWARD_A_B_OUTPUT0_LABELS;
    static const uint32_t shape[] = AWKWARD_A_B_2_INPUT0_SHAPE, scalar[] = AWKWARD_GRAPH_INPUT0_SHAPE;
    assert(strcmp(AWKWARD_A_B_INPUT0_NAME, name) == 0 && strcmp(labels[0], name) == 0);
    assert(shape[0] == 2 && shape[1] == 3 && scalar[0] == 1 && AWKWARD_GRAPH_INPUT0_RANK == 0);
    assert(AWKWARD_A_B_2_INPUT0_SCALE == 0.1f && -AWKWARD_A_B_2_INPUT0_ZERO_POINT == 128);

    CBM_ALIGNED static uint8_t arena[AWKWARD_ARENA_BYTES];
    static const cbm_kernel *const kernels[] = AWKWARD_KERNELS;
    const float input[AWKWARD_A_B_INPUT0_ELEMENTS] = {2, 2};
    const void *output;
    size_t output_bytes;
    cbm_model model;
    cbm_session session;
    assert(cbm_model_open(&model, awkward_model, sizeof awkward_model) == CBM_OK);
    assert(cbm_session_open(&session, &model, NULL, arena, sizeof arena, kernels) == CBM_ERROR_NO_ONLY_GRAPH);
    assert(cbm_session_open(&session, &model, AWKWARD_GRAPH_GRAPH_NAME, arena, sizeof arena, kernels) == CBM_OK);
    assert(cbm_session_open(&session, &model, AWKWARD_A_B_GRAPH_NAME, arena, sizeof arena, kernels) == CBM_OK);
    assert(cbm_session_set_input(&session, 0, input, sizeof input) == CBM_OK);
    assert(cbm_session_run(&session) == CBM_OK);
    assert(cbm_session_output(&session, 0, &output, &output_bytes) == CBM_OK);
    assert(output_bytes == AWKWARD_A_B_OUTPUT0_BYTES && *(const float *)output == 16.5f);
    return 0;
}
