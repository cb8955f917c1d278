//! The encodings of attribute values.

use gimli::{DwForm, Encoding, Reader as _, constants::*};

use crate::file::Reader;

/// An attribute's value, before any index or offset in it is followed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    Address(u64),
    AddressIndex(u64),
    /// A constant of this many bytes, which does not say whether it is signed.
    Data(u64, u8),
    Signed(i64),
    Unsigned(u64),
    Block(&'a [u8]),
    String(&'a [u8]),
    StringOffset(u64),
    LineStringOffset(u64),
    SupplementStringOffset(u64),
    StringIndex(u64),
    UnitReference(u64),
    SectionReference(u64),
    SupplementReference(u64),
    Signature(u64),
    SectionOffset(u64),
    ListIndex(u64),
}

impl Value<'_> {
    /// A constant's bits, with a negative number in two's complement.
    pub(super) fn number(self) -> Option<u64> {
        match self {
            Value::Data(number, _) | Value::Unsigned(number) => Some(number),
            Value::Signed(number) => Some(number as u64),
            _ => None,
        }
    }

    /// An offset into another section, which DWARF 2 and 3 store as a plain constant.
    pub(super) fn offset(self) -> Option<usize> {
        match self {
            Value::SectionOffset(offset) | Value::Data(offset, 4 | 8) => offset.try_into().ok(),
            _ => None,
        }
    }
}

/// The size of every value of this form, if they are all alike.
pub(super) fn fixed_size(form: DwForm, encoding: Encoding) -> Option<u8> {
    Some(match form {
        DW_FORM_flag_present | DW_FORM_implicit_const => 0,
        DW_FORM_data1 | DW_FORM_flag | DW_FORM_ref1 | DW_FORM_strx1 | DW_FORM_addrx1 => 1,
        DW_FORM_data2 | DW_FORM_ref2 | DW_FORM_strx2 | DW_FORM_addrx2 => 2,
        DW_FORM_strx3 | DW_FORM_addrx3 => 3,
        DW_FORM_data4 | DW_FORM_ref4 | DW_FORM_strx4 | DW_FORM_addrx4 | DW_FORM_ref_sup4 => 4,
        DW_FORM_data8 | DW_FORM_ref8 | DW_FORM_ref_sig8 | DW_FORM_ref_sup8 => 8,
        DW_FORM_data16 => 16,
        DW_FORM_addr => encoding.address_size,
        DW_FORM_ref_addr if encoding.version == 2 => encoding.address_size,
        DW_FORM_ref_addr | DW_FORM_sec_offset | DW_FORM_strp | DW_FORM_line_strp | DW_FORM_strp_sup
        | DW_FORM_GNU_ref_alt | DW_FORM_GNU_strp_alt => encoding.format.word_size(),
        _ => return None,
    })
}

/// Reads a value of any form but `DW_FORM_implicit_const`, whose value is in the abbreviation.
pub(super) fn read<'a>(input: &mut Reader<'a>, mut form: DwForm, encoding: Encoding) -> Option<Value<'a>> {
    while form == DW_FORM_indirect {
        form = DwForm(input.read_uleb128_u16().ok()?);
    }
    let size = fixed_size(form, encoding);
    let number = match (form, size) {
        (DW_FORM_string, _) => return Some(Value::String(input.read_null_terminated_slice().ok()?.slice())),
        (DW_FORM_sdata, _) => return input.read_sleb128().ok().map(Value::Signed),
        (DW_FORM_flag_present, _) => Ok(1),
        (DW_FORM_data16, _) => Ok(16),
        (DW_FORM_block1, _) | (_, Some(1)) => input.read_u8().map(u64::from),
        (DW_FORM_block2, _) | (_, Some(2)) => input.read_u16().map(u64::from),
        (DW_FORM_block4, _) | (_, Some(4)) => input.read_u32().map(u64::from),
        (_, Some(size @ 1..=8)) => input.read_uint(size.into()),
        _ => input.read_uleb128(),
    }
    .ok()?;
    Some(match form {
        DW_FORM_addr => Value::Address(number),
        DW_FORM_addrx
        | DW_FORM_addrx1
        | DW_FORM_addrx2
        | DW_FORM_addrx3
        | DW_FORM_addrx4
        | DW_FORM_GNU_addr_index => Value::AddressIndex(number),
        DW_FORM_data1 | DW_FORM_data2 | DW_FORM_data4 | DW_FORM_data8 => Value::Data(number, size?),
        DW_FORM_udata | DW_FORM_flag | DW_FORM_flag_present => Value::Unsigned(number),
        DW_FORM_block | DW_FORM_block1 | DW_FORM_block2 | DW_FORM_block4 | DW_FORM_exprloc
        | DW_FORM_data16 => Value::Block(input.split(number.try_into().ok()?).ok()?.slice()),
        DW_FORM_strp => Value::StringOffset(number),
        DW_FORM_line_strp => Value::LineStringOffset(number),
        DW_FORM_strp_sup | DW_FORM_GNU_strp_alt => Value::SupplementStringOffset(number),
        DW_FORM_strx
        | DW_FORM_strx1
        | DW_FORM_strx2
        | DW_FORM_strx3
        | DW_FORM_strx4
        | DW_FORM_GNU_str_index => Value::StringIndex(number),
        DW_FORM_ref1 | DW_FORM_ref2 | DW_FORM_ref4 | DW_FORM_ref8 | DW_FORM_ref_udata => {
            Value::UnitReference(number)
        }
        DW_FORM_ref_addr => Value::SectionReference(number),
        DW_FORM_ref_sup4 | DW_FORM_ref_sup8 | DW_FORM_GNU_ref_alt => Value::SupplementReference(number),
        DW_FORM_ref_sig8 => Value::Signature(number),
        DW_FORM_sec_offset => Value::SectionOffset(number),
        DW_FORM_loclistx | DW_FORM_rnglistx => Value::ListIndex(number),
        _ => return None,
    })
}
