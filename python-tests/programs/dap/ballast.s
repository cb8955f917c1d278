# A unit of debug information that is large enough for its indexing to be reported.
        .section .debug_abbrev, "", @progbits
.Labbreviations:
        .byte   1, 0x11, 0              # DW_TAG_compile_unit, no children
        .byte   0x1c, 0x04, 0, 0        # DW_AT_const_value as DW_FORM_block4
        .byte   0

        .section .debug_info, "", @progbits
        .long   .Lend - .Lstart
.Lstart:
        .short  4
        .long   .Labbreviations
        .byte   8, 1
        .long   .Lend - .Lblock
.Lblock:
        .fill   17 << 20
.Lend:

        .section .note.GNU-stack, "", @progbits
