/* QEMU's mps2-an386: a Cortex-M4 with room for two slots in RAM. */
MEMORY
{
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
  RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 4M
}
INCLUDE sections.ld
