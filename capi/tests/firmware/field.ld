/* An STM32F405. What must outlive a reset is in no section, because QEMU loads those again. */
MEMORY
{
  FLASH (rx)       : ORIGIN = 0x08000000, LENGTH = 1M
  RAM (rw)         : ORIGIN = 0x20000000, LENGTH = 31K
  CBM_STAGING (rw) : ORIGIN = 0x20008000, LENGTH = 32K
}
start_count = 0x20007C00;
slot_memory = 0x20010000;
INCLUDE sections.ld
INCLUDE cbm-staging.ld
