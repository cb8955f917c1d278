/* CODE and DATA are given on the command line. */
SECTIONS {
    .text CODE : { *(.start) *(.text*) }
    .bss DATA : { *(.sbss*) *(.bss*) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
