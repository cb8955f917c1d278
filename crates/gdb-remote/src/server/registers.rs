//! Reading, writing, saving and restoring registers.

use scry_target_api::{Pid, RegisterId, RegisterRole, ThreadId};

use super::register_layout::Layout;
use super::reply::{Code, Failure, Outcome, ok, reply};
use super::session::Session;
use crate::codec::{Fields, Malformed, parse_decimal, parse_hex, parse_hex_bytes};

/// Far more than the nesting of any expression, yet a bound on what a client can make us keep.
const MAX_SAVED_STATES: usize = 4096;

fn no_register(number: usize) -> Failure {
    Code::NoRegister.because(format!("There is no register {number}."))
}

impl Session<'_> {
    pub(super) fn layout(&mut self, pid: Pid) -> Outcome<Layout> {
        let machine = self.target.backend.description(pid)?;
        Ok(Layout { machine, dialect: self.client.dialect, basic: !self.client.reads_descriptions() })
    }

    /// Splits off LLDB's `;thread:TID;`. Without it, a packet is about the selected thread.
    fn with_thread<'p>(&self, text: &'p [u8]) -> Outcome<(&'p [u8], ThreadId)> {
        let mut fields = Fields::new(text);
        let body = fields.until(b';');
        if fields.eat("thread:") {
            return Ok((body, self.parse_thread(fields.until(b';'))?));
        }
        if !fields.is_empty() {
            return Err(Malformed("a thread suffix").into());
        }
        // If the selected thread has ended, another's registers must not pass for its own.
        match self.selected.filter(|thread| self.target.shows(thread.pid)) {
            Some(thread) => Ok((body, thread)),
            None => Ok((body, self.thread()?)),
        }
    }

    /// A register as the client sees it.
    pub(super) fn register_bytes(
        &mut self,
        thread: ThreadId,
        layout: &Layout,
        id: RegisterId,
    ) -> Outcome<Option<Vec<u8>>> {
        let info = layout.machine.registers.get(id.0).ok_or_else(|| no_register(id.0))?;
        let mut value = self.target.backend.read_register(thread, id)?;
        value.iter_mut().for_each(|bytes| bytes.resize(layout.wire_size(info), 0));
        Ok(value)
    }

    fn register_hex(&mut self, thread: ThreadId, layout: &Layout, id: RegisterId) -> Outcome<String> {
        let unavailable = || "xx".repeat(layout.wire_size(&layout.machine.registers[id.0]));
        Ok(self.register_bytes(thread, layout, id)?.map_or_else(unavailable, hex::encode))
    }

    fn store_register(
        &mut self,
        thread: ThreadId,
        layout: &Layout,
        id: RegisterId,
        bytes: &[u8],
    ) -> Outcome<()> {
        let info = layout.machine.registers.get(id.0).ok_or_else(|| no_register(id.0))?;
        if bytes.len() != layout.wire_size(info) {
            return Err(Malformed("a value of the register's size").into());
        }
        if self.register_bytes(thread, layout, id)?.as_deref() == Some(bytes) {
            return Ok(());
        }
        self.target.backend.write_register(thread, id, &bytes[..info.size])?;
        // The kernel would move the new pc back to repeat an interrupted call. Only LLDB leaves that to us.
        if self.is_lldb()
            && info.role == Some(RegisterRole::Pc)
            && let Some(call) =
                layout.machine.by_name("orig_rax").or_else(|| layout.machine.by_name("orig_eax"))
        {
            self.target.backend.write_register(thread, call, &[0xff; 8][..info.size])?;
        }
        Ok(())
    }

    /// `g`
    pub(super) fn read_registers(&mut self, rest: &[u8]) -> Outcome {
        let (_, thread) = self.with_thread(rest)?;
        let layout = self.layout(thread.pid)?;
        reply(
            layout
                .registers()
                .map(|it| self.register_hex(thread, &layout, it.id))
                .collect::<Outcome<String>>()?,
        )
    }

    /// `G`
    pub(super) fn write_registers(&mut self, rest: &[u8]) -> Outcome {
        let (digits, thread) = self.with_thread(rest)?;
        let (bytes, layout) = (parse_hex_bytes(digits)?, self.layout(thread.pid)?);
        if bytes.len() != layout.registers().map(|register| register.size).sum::<usize>() {
            return Err(Malformed("a value for every register").into());
        }
        for register in layout.registers() {
            self.store_register(thread, &layout, register.id, &bytes[register.offset..][..register.size])?;
        }
        ok()
    }

    /// `p`
    pub(super) fn read_register(&mut self, rest: &[u8]) -> Outcome {
        let (number, thread) = self.with_thread(rest)?;
        let layout = self.layout(thread.pid)?;
        reply(self.register_hex(thread, &layout, RegisterId(parse_hex(number)?))?)
    }

    /// `P`
    pub(super) fn write_register(&mut self, rest: &[u8]) -> Outcome {
        let (assignment, thread) = self.with_thread(rest)?;
        let (mut fields, layout) = (Fields::new(assignment), self.layout(thread.pid)?);
        self.store_register(
            thread,
            &layout,
            RegisterId(fields.hex(b'=')?),
            &parse_hex_bytes(fields.rest())?,
        )?;
        ok()
    }

    /// `QScryRegisters`
    pub(super) fn write_listed_registers(&mut self, list: &[u8]) -> Outcome {
        list.split(|&byte| byte == b';')
            .try_for_each(|assignment| self.write_register(assignment).map(drop))?;
        ok()
    }

    /// `qRegisterInfo`
    pub(super) fn register_info(&mut self, number: &[u8]) -> Outcome {
        let (layout, number) = (self.layout(self.pid()?)?, parse_hex(number)?);
        let register = layout.registers().nth(number).ok_or_else(|| no_register(number))?;
        reply(
            layout
                .lldb_properties(&register)
                .iter()
                .map(|(key, value)| format!("{key}:{value};"))
                .collect::<String>(),
        )
    }

    /// `QSaveRegisterState`
    pub(super) fn save_registers(&mut self, suffix: &[u8]) -> Outcome {
        let (_, thread) = self.with_thread(suffix)?;
        let saved = self.target.backend.save_registers(thread)?;
        let id = self.saved_registers.last_key_value().map_or(1, |(last, _)| last + 1);
        self.saved_registers.insert(id, saved);
        // A client need not restore what it has saved, so the oldest are the ones that it has abandoned.
        if self.saved_registers.len() > MAX_SAVED_STATES {
            self.saved_registers.pop_first();
        }
        reply(id.to_string())
    }

    /// `QRestoreRegisterState`
    pub(super) fn restore_registers(&mut self, rest: &[u8]) -> Outcome {
        let (id, thread) = self.with_thread(rest)?;
        let saved = self.saved_registers.remove(&parse_decimal(id)?);
        let saved =
            saved.ok_or_else(|| Code::General.because("No registers are saved under that number."))?;
        self.target.backend.restore_registers(thread, &saved)?;
        ok()
    }
}
