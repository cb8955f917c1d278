//! The kinds of record that are read, named as in Microsoft's `cvinfo.h`.

pub(super) const S_END: u16 = 0x0006;
pub(super) const S_FRAMEPROC: u16 = 0x1012;
pub(super) const S_THUNK32: u16 = 0x1102;
pub(super) const S_BLOCK32: u16 = 0x1103;
pub(super) const S_WITH32: u16 = 0x1104;
pub(super) const S_REGISTER: u16 = 0x1106;
pub(super) const S_CONSTANT: u16 = 0x1107;
pub(super) const S_UDT: u16 = 0x1108;
pub(super) const S_BPREL32: u16 = 0x110b;
pub(super) const S_LDATA32: u16 = 0x110c;
pub(super) const S_GDATA32: u16 = 0x110d;
pub(super) const S_PUB32: u16 = 0x110e;
pub(super) const S_LPROC32: u16 = 0x110f;
pub(super) const S_GPROC32: u16 = 0x1110;
pub(super) const S_REGREL32: u16 = 0x1111;
pub(super) const S_LTHREAD32: u16 = 0x1112;
pub(super) const S_GTHREAD32: u16 = 0x1113;
pub(super) const S_COMPILE2: u16 = 0x1116;
pub(super) const S_UNAMESPACE: u16 = 0x1124;
pub(super) const S_PROCREF: u16 = 0x1125;
pub(super) const S_LPROCREF: u16 = 0x1127;
pub(super) const S_GMANPROC: u16 = 0x112a;
pub(super) const S_LMANPROC: u16 = 0x112b;
pub(super) const S_TRAMPOLINE: u16 = 0x112c;
pub(super) const S_SEPCODE: u16 = 0x1132;
pub(super) const S_COMPILE3: u16 = 0x113c;
pub(super) const S_LOCAL: u16 = 0x113e;
pub(super) const S_DEFRANGE: u16 = 0x113f;
pub(super) const S_DEFRANGE_SUBFIELD: u16 = 0x1140;
pub(super) const S_DEFRANGE_REGISTER: u16 = 0x1141;
pub(super) const S_DEFRANGE_FRAMEPOINTER_REL: u16 = 0x1142;
pub(super) const S_DEFRANGE_SUBFIELD_REGISTER: u16 = 0x1143;
pub(super) const S_DEFRANGE_FRAMEPOINTER_REL_FULL_SCOPE: u16 = 0x1144;
pub(super) const S_DEFRANGE_REGISTER_REL: u16 = 0x1145;
pub(super) const S_BUILDINFO: u16 = 0x114c;
pub(super) const S_INLINESITE: u16 = 0x114d;
pub(super) const S_INLINESITE_END: u16 = 0x114e;
pub(super) const S_PROC_ID_END: u16 = 0x114f;
pub(super) const S_FILESTATIC: u16 = 0x1153;
pub(super) const S_INLINESITE2: u16 = 0x115d;
pub(super) const S_REGREL32_INDIR: u16 = 0x1171;
pub(super) const S_DEFRANGE_REGISTER_REL_INDIR: u16 = 0x1177;

pub(super) const LF_MODIFIER: u16 = 0x1001;
pub(super) const LF_POINTER: u16 = 0x1002;
pub(super) const LF_PROCEDURE: u16 = 0x1008;
pub(super) const LF_MFUNCTION: u16 = 0x1009;
pub(super) const LF_ARGLIST: u16 = 0x1201;
pub(super) const LF_FIELDLIST: u16 = 0x1203;
pub(super) const LF_BITFIELD: u16 = 0x1205;
pub(super) const LF_METHODLIST: u16 = 0x1206;
pub(super) const LF_BCLASS: u16 = 0x1400;
pub(super) const LF_VBCLASS: u16 = 0x1401;
pub(super) const LF_IVBCLASS: u16 = 0x1402;
pub(super) const LF_INDEX: u16 = 0x1404;
pub(super) const LF_VFUNCTAB: u16 = 0x1409;
pub(super) const LF_FRIENDCLS: u16 = 0x140a;
pub(super) const LF_ENUMERATE: u16 = 0x1502;
pub(super) const LF_ARRAY: u16 = 0x1503;
pub(super) const LF_CLASS: u16 = 0x1504;
pub(super) const LF_STRUCTURE: u16 = 0x1505;
pub(super) const LF_UNION: u16 = 0x1506;
pub(super) const LF_ENUM: u16 = 0x1507;
pub(super) const LF_ALIAS: u16 = 0x150a;
pub(super) const LF_FRIENDFCN: u16 = 0x150c;
pub(super) const LF_MEMBER: u16 = 0x150d;
pub(super) const LF_STMEMBER: u16 = 0x150e;
pub(super) const LF_METHOD: u16 = 0x150f;
pub(super) const LF_NESTTYPE: u16 = 0x1510;
pub(super) const LF_ONEMETHOD: u16 = 0x1511;
pub(super) const LF_NESTTYPEEX: u16 = 0x1512;
pub(super) const LF_INTERFACE: u16 = 0x1519;
pub(super) const LF_BINTERFACE: u16 = 0x151a;
pub(super) const LF_FUNC_ID: u16 = 0x1601;
pub(super) const LF_MFUNC_ID: u16 = 0x1602;
pub(super) const LF_BUILDINFO: u16 = 0x1603;
pub(super) const LF_STRING_ID: u16 = 0x1605;
pub(super) const LF_UDT_SRC_LINE: u16 = 0x1606;
pub(super) const LF_UDT_MOD_SRC_LINE: u16 = 0x1607;
pub(super) const LF_CLASS2: u16 = 0x1608;
pub(super) const LF_STRUCTURE2: u16 = 0x1609;
pub(super) const LF_UNION2: u16 = 0x160a;
pub(super) const LF_INTERFACE2: u16 = 0x160b;

pub(super) fn opens_scope(kind: u16) -> bool {
    matches!(
        kind,
        S_GPROC32
            | S_LPROC32
            | S_GMANPROC
            | S_LMANPROC
            | S_THUNK32
            | S_BLOCK32
            | S_WITH32
            | S_SEPCODE
            | S_INLINESITE
            | S_INLINESITE2
    )
}

pub(super) fn closes_scope(kind: u16) -> bool {
    matches!(kind, S_END | S_INLINESITE_END | S_PROC_ID_END)
}
