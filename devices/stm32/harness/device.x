/* The harness enables no interrupts, so it names none. */
