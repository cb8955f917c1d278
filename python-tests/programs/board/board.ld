/* FLASH and RAM come from the command line, as --defsym. */
ENTRY(reset)
SECTIONS {
  . = FLASH;
  .vectors : { KEEP(*(.vectors)) }
  .text : { KEEP(*(.start)) *(.text*) }
  .rodata : { *(.rodata*) *(.srodata*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  data_image = ALIGN(4);
  .data RAM : AT(data_image) { data_start = .; *(.data*) *(.sdata*) . = ALIGN(4); data_end = .; }
  .bss (NOLOAD) : AT(ADDR(.bss)) { *(.bss*) *(.sbss*) . = ALIGN(4); bss_end = .; }
  stack_top = RAM + 0x8000;
}
