/* Maps a model, runs its self-test, then runs it on inputs of zeros. usage: run MODEL.cbm [GRAPH] */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cbm.h"

static void check(cbm_status status) {
    char message[CBM_MESSAGE_BYTES];
    if (status == CBM_OK) return;
    fprintf(stderr, "error: %s\n", cbm_status_message(status, message, sizeof message));
    exit(1);
}

static void check_system(bool succeeded, const char *what) {
    if (succeeded) return;
    perror(what);
    exit(1);
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: %s MODEL.cbm [GRAPH]\n", argv[0]);
        return 2;
    }
    const char *graph_name = argv[2]; /* null stands for the only graph */

    struct stat facts;
    int file = open(argv[1], O_RDONLY);
    check_system(file >= 0 && fstat(file, &facts) == 0, argv[1]);
    size_t length = (size_t)facts.st_size;
    void *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE, file, 0);
    check_system(bytes != MAP_FAILED, argv[1]);
    close(file);

    cbm_model model;
    cbm_graph_info graph;
    uint32_t graph_number = 0;
    check(cbm_model_open(&model, bytes, length));
    if (graph_name) check(cbm_graph_find(&model, graph_name, &graph_number));
    check(cbm_graph_describe(&model, graph_number, &graph));

    void *arena;
    cbm_session session;
    check_system(posix_memalign(&arena, 16, graph.arena_bytes) == 0, "the arena");
    memset(arena, 0, graph.arena_bytes);
    check(cbm_session_open(&session, &model, graph_name, arena, graph.arena_bytes, cbm_all_kernels));
    check(cbm_session_self_test(&session));
    puts("self-test passed");

    for (uint32_t index = 0; index < graph.input_count; index++) {
        void *input;
        size_t input_bytes;
        check(cbm_session_input(&session, index, &input, &input_bytes));
        memset(input, 0, input_bytes);
    }
    check(cbm_session_run(&session));
    for (uint32_t index = 0; index < graph.output_count; index++) {
        const void *output;
        size_t output_bytes;
        check(cbm_session_output(&session, index, &output, &output_bytes));
        printf("output %u has %zu bytes, starting", (unsigned)index, output_bytes);
        for (size_t at = 0; at < output_bytes && at < 16; at++) printf(" %02x", ((const uint8_t *)output)[at]);
        putchar('\n');
    }

    free(arena);
    munmap(bytes, length);
    return 0;
}
