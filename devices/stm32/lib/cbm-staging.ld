/* Puts the section .cbm_staging in a block of RAM of its own, for GNU ld and LLD.
 *
 * Add a region called CBM_STAGING to MEMORY, beside RAM, and include this file after the other sections. The link
 * fails if the section overflows the region, or if the region overlaps RAM. Start-up code leaves the section alone,
 * so a copy in it can outlive a reset. */
SECTIONS
{
  /* Whole cache lines, so that maintenance on a Cortex-M7 touches nothing else. */
  .cbm_staging (NOLOAD) : ALIGN(32)
  {
    KEEP(*(.cbm_staging .cbm_staging.*))
    . = ALIGN(32);
  } > CBM_STAGING
}

/* The stack and the heap are not sections, so the linker's own check for overlap would miss them. */
ASSERT(ORIGIN(CBM_STAGING) >= ORIGIN(RAM) + LENGTH(RAM) || ORIGIN(RAM) >= ORIGIN(CBM_STAGING) + LENGTH(CBM_STAGING),
       "CBM_STAGING overlaps RAM; shorten RAM, or choose another block");
