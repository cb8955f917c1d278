//! Registers and memory.

use scry_target_api::{ByteOrder, LoadAddress, Permissions};

use crate::session::{MACHINE, Open, Session, instruction_address, symbol};

pub(crate) fn floating_point_registers_are_read_and_written(open: Open) {
    let mut session = Session::at(open, "floats", "floats_loaded");
    let main = session.main;
    if MACHINE.is_x86() {
        assert_eq!(session.read(main, "st0"), 0x3fff_8000_0000_0000_0000);
        assert_eq!(session.read(main, "ftag"), 0x3fff);
    }
    assert_eq!(session.read(main, MACHINE.float), 0x1234);
    session.write(main, MACHINE.float, 2.5f64.to_bits().into());
    session.finish(1);
}

pub(crate) fn saved_registers_come_back(open: Open) {
    let mut session = Session::at(open, "plain", "marker");
    let (main, machine) = (session.main, session.backend.description(session.pid).unwrap());
    let names =
        ["pc", "sp"].iter().chain(MACHINE.samples).copied().filter(|name| machine.view(name).is_some());
    let before: Vec<_> = names.map(|name| (name, session.read(main, name))).collect();
    let saved = session.backend.save_registers(main).unwrap();
    for (name, _) in &before {
        session.write(main, name, 0x5554);
        assert_eq!(session.read(main, name), 0x5554);
    }
    session.backend.restore_registers(main, &saved).unwrap();
    for (name, value) in before {
        assert_eq!(session.read(main, name), value);
    }
    session.finish(3);
}

pub(crate) fn a_read_stops_where_memory_ends(open: Open) {
    let mut session = Session::at(open, "plain", "marker");
    let regions = session.backend.memory_regions(session.pid).unwrap();
    let stack = regions.iter().find(|region| region.name == Some("[stack]".into())).unwrap();
    assert_eq!(session.memory(stack.range.end - 5, 64).len(), 5);
    assert_eq!(session.memory(LoadAddress(0), 8), b"");
    assert_eq!(session.memory(LoadAddress(u64::MAX - 3), 8), b"");
    assert!(session.backend.write_memory(session.pid, LoadAddress(0), &[1]).is_err());
    let every_byte: Vec<u8> = (0..=255).collect();
    session.backend.write_memory(session.pid, stack.range.start, &every_byte).unwrap();
    assert_eq!(session.memory(stack.range.start, 256), every_byte);
}

pub(crate) fn memory_is_allocated_and_freed(open: Open) {
    let mut session = Session::at(open, "plain", "marker");
    let permissions = Permissions { read: true, write: false, execute: true };
    let address = session.backend.allocate_memory(session.pid, 5000, permissions).unwrap();
    let regions = session.backend.memory_regions(session.pid).unwrap();
    assert_eq!(
        regions.iter().find(|region| region.range.contains(&(address + 4999))).unwrap().permissions,
        permissions
    );
    session.backend.free_memory(session.pid, address).unwrap();
    assert_eq!(session.memory(address, 1), b"");
    session.backend.allocate_memory(session.pid, 1 << 60, permissions).unwrap_err();
    assert_eq!(session.pc(session.main), symbol("marker"));
    session.finish(3);
}

pub(crate) fn the_auxiliary_vector_names_the_entry_point(open: Open) {
    let mut session = Session::launch(open, "plain");
    let vector = session.backend.auxiliary_vector(session.pid).unwrap();
    let words = vector.chunks(MACHINE.arch.pointer_size()).map(|word| ByteOrder::Little.decode(word) as u64);
    let words: Vec<_> = words.collect();
    const AT_ENTRY: u64 = 9;
    let entry = words.chunks(2).find(|pair| pair[0] == AT_ENTRY).unwrap()[1];
    assert_eq!(instruction_address(entry), symbol("_start"));
}
