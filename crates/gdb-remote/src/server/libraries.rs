//! `qXfer:libraries-svr4`: the dynamic loader's list, read here to save the client a round trip a field.

use std::collections::HashSet;

use scry_target_api::{LoadAddress, Pid};

use super::reply::{Code, Failure, Outcome};
use super::session::Session;
use super::xml::element;
use crate::codec::{Fields, parse_hex};

const AT_PHDR: u64 = 3;
const AT_PHENT: u64 = 4;
const AT_PHNUM: u64 = 5;
const PT_DYNAMIC: u64 = 2;
const PT_PHDR: u64 = 6;
const DT_DEBUG: u64 = 21;
/// Bounds on what the program's memory can make us read.
const MAX_DYNAMIC_ENTRIES: u64 = 1 << 16;
const MAX_PATH: usize = 4096;

/// One `link_map`.
struct Library {
    map: u64,
    bias: u64,
    name: String,
    dynamic: u64,
}

/// Reads the loader's structures, whose fields are all as wide as a pointer.
struct Walker<'s, 'a> {
    session: &'s mut Session<'a>,
    pid: Pid,
    width: u64,
}

fn not_ready() -> Failure {
    Code::NotHeld.because("The program has no list of libraries yet.")
}

impl Walker<'_, '_> {
    fn integer(&mut self, address: u64, size: u64) -> Outcome<u64> {
        self.session.read_integer(self.pid, LoadAddress(address), size as usize)
    }

    fn word(&mut self, base: u64, index: u64) -> Outcome<u64> {
        self.integer(base.wrapping_add(index * self.width), self.width)
    }

    /// The executable's dynamic section.
    fn dynamic_section(&mut self) -> Outcome<u64> {
        let backend = &mut self.session.target.backend;
        let (vector, order) =
            (backend.auxiliary_vector(self.pid)?, backend.description(self.pid)?.byte_order);
        let words: Vec<u64> =
            vector.chunks(self.width as usize).map(|word| order.decode(word) as u64).collect();
        let entry =
            |key| words.chunks_exact(2).find(|pair| pair[0] == key).map(|pair| pair[1]).ok_or_else(not_ready);
        let (headers, size, count) = (entry(AT_PHDR)?, entry(AT_PHENT)?, entry(AT_PHNUM)?);
        let (mut bias, mut dynamic) = (0, None);
        for header in
            (0..count.min(u16::MAX.into())).map(|index| headers.wrapping_add(index.wrapping_mul(size)))
        {
            // `p_vaddr` is two words in, in both of ELF's classes.
            match self.integer(header, 4)? {
                PT_PHDR => bias = headers.wrapping_sub(self.word(header, 2)?),
                PT_DYNAMIC => dynamic = Some(self.word(header, 2)?),
                _ => {}
            }
        }
        Ok(dynamic.ok_or_else(not_ready)?.wrapping_add(bias))
    }

    /// The address of `r_debug`.
    fn rendezvous(&mut self) -> Outcome<u64> {
        let dynamic = self.dynamic_section()?;
        for entry in 0..MAX_DYNAMIC_ENTRIES {
            match self.word(dynamic, 2 * entry)? {
                0 => break,
                DT_DEBUG => {
                    return Some(self.word(dynamic, 2 * entry + 1)?)
                        .filter(|&it| it != 0)
                        .ok_or_else(not_ready);
                }
                _ => {}
            }
        }
        Err(not_ready())
    }

    /// The list from `map` on. It ends where the back links disagree, which also rules out a cycle.
    fn chain(&mut self, mut map: u64, mut previous: u64) -> Outcome<Vec<Library>> {
        let (mut libraries, first) = (Vec::new(), map);
        while map != 0 && self.word(map, 4)? == previous {
            let name = LoadAddress(self.word(map, 1)?);
            let text = self.session.peek(self.pid, name, MAX_PATH);
            let name = String::from_utf8_lossy(Fields::new(&text).until(0)).into_owned();
            libraries.push(Library { map, bias: self.word(map, 0)?, name, dynamic: self.word(map, 2)? });
            (previous, map) = (map, self.word(map, 3)?);
            if map == first {
                break;
            }
        }
        Ok(libraries)
    }

    /// Each namespace's `r_debug` and libraries. glibc links further ones from version 2 on.
    fn namespaces(&mut self) -> Outcome<Vec<(u64, Vec<Library>)>> {
        let (mut rendezvous, mut seen, mut namespaces) = (self.rendezvous()?, HashSet::new(), Vec::new());
        while rendezvous != 0 && seen.insert(rendezvous) {
            let first = self.word(rendezvous, 1)?;
            namespaces.push((rendezvous, self.chain(first, 0)?));
            rendezvous = if self.integer(rendezvous, 4)? >= 2 { self.word(rendezvous, 5)? } else { 0 };
        }
        Ok(namespaces)
    }
}

impl Session<'_> {
    /// The annex may name a place to start from, so that only new libraries are sent.
    pub(super) fn libraries_document(&mut self, annex: &[u8]) -> Outcome<String> {
        let argument = |name: &str| {
            let mut values =
                annex.split(|&byte| byte == b';').filter_map(|it| it.strip_prefix(name.as_bytes()));
            values.next().map_or(Ok(0), parse_hex::<u64>)
        };
        let (start, previous, namespace) = (argument("start=")?, argument("prev=")?, argument("lmid=")?);
        let (pid, is_gdb) = (self.pid()?, !self.is_lldb());
        let width = self.target.backend.description(pid)?.arch.pointer_size() as u64;
        let mut walker = Walker { session: self, pid, width };
        let mut namespaces =
            if start == 0 { walker.namespaces()? } else { vec![(namespace, walker.chain(start, previous)?)] };

        let hex = |number: u64| format!("{number:#x}");
        let mut attributes = vec![("version", "1.0".to_owned())];
        if let Some((_, libraries)) = namespaces.first_mut().filter(|(_, it)| previous == 0 && !it.is_empty())
        {
            let executable = libraries.remove(0);
            attributes.extend(is_gdb.then(|| ("main-lm", hex(executable.map))));
        }
        let mut content = String::new();
        for (namespace, libraries) in namespaces {
            for Library { map, bias, name, dynamic } in libraries.into_iter().filter(|it| !it.name.is_empty())
            {
                let mut attributes =
                    vec![("name", name), ("lm", hex(map)), ("l_addr", hex(bias)), ("l_ld", hex(dynamic))];
                attributes.extend(is_gdb.then(|| ("lmid", hex(namespace))));
                content += &element("library", &attributes, "");
            }
        }
        Ok(element("library-list-svr4", &attributes, &content))
    }
}
