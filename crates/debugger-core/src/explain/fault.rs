//! Faults: bad accesses, stack overflows, divisions and illegal instructions.

use scry_target_api::{Arch, LoadAddress, MemoryRegion, Signal};

use super::blame::{Culprit, NULL_AREA};
use super::{Effort, Explanation};
use crate::target::SignalInfo;
use crate::{Access, Debugger, Flow, FrameId, Provenance, ThreadNumber, arch};

/// `BUS_ADRALN`, and `BUS_ADRERR`.
const MISALIGNED: i32 = 1;
const PAST_THE_FILE: i32 = 2;
/// `FPE_INTDIV`, after which come the codes for floating point.
const INTEGER_DIVISION: i32 = 1;
const FLOAT_FAULTS: [&str; 5] =
    ["division by zero", "overflow", "underflow", "inexact result", "invalid operation"];
/// How far below the stack pointer code may probe or push.
const STACK_REACH: u64 = 0x1_0000;
/// How many frames are searched for a recursion, and the most that one turn of it may have.
const RECURSION_SAMPLE: usize = 400;
const LONGEST_CYCLE: usize = 64;

/// Whether x86-64 could never map an address, whose high bits must all be alike.
fn is_impossible(address: LoadAddress) -> bool {
    !matches!(address.0 as i64 >> 47, 0 | -1)
}

fn listed(culprits: &[Culprit]) -> Option<String> {
    let state = |culprit: &Culprit| match culprit.value.0 {
        0 => format!("{} is null", culprit.pointer),
        _ => format!("{} is {}", culprit.pointer, culprit.value),
    };
    (!culprits.is_empty()).then(|| culprits.iter().map(state).collect::<Vec<_>>().join(" and "))
}

impl Debugger {
    pub(super) fn explain_access(
        &mut self,
        thread: ThreadNumber,
        signal: Signal,
        info: Option<SignalInfo>,
        effort: Effort,
    ) -> Option<Explanation> {
        let (pc, top) = (self.target.pc(thread).ok()?, self.frame_id(thread, 0).ok()?);
        let address = match self.exception(thread) {
            // Windows gives the kind of access and then its address.
            Some(exception) => exception.parameters.get(1).copied().map(LoadAddress),
            None => info.and_then(SignalInfo::address),
        };
        if address == Some(pc)
            || self.target.read_integer(pc, 1).is_err() && self.target.modules.at(pc).is_none()
        {
            return Some(self.explain_execution(thread, pc));
        } else if let Some(overflow) =
            address.and_then(|address| self.explain_overflow(thread, address, effort))
        {
            return Some(overflow);
        }
        let region = address.and_then(|address| self.mapping_at(address));
        let is_read_only = region.as_ref().is_some_and(|it| it.permissions.read && !it.permissions.write);
        let text = self.instructions_from(pc, 1).ok().and_then(|found| Some(found.first()?.text.clone()));
        let kind = match self.target.direction_at(pc) {
            _ if is_read_only && signal == Signal::SIGSEGV => "write",
            Some(Access::Read) => "read",
            Some(_) => "write",
            None => "access",
        };
        let whereabouts = address.map(|address| match (signal, info.map(|info| info.code), &region) {
            (Signal::SIGBUS, Some(MISALIGNED), _) => format!("{address} is misaligned"),
            (Signal::SIGBUS, Some(PAST_THE_FILE), Some(MemoryRegion { name: Some(file), .. })) => {
                format!("{address} is past the end of the mapped file {}", file.display())
            }
            _ => self.describe_memory(address, region.as_ref(), info),
        });
        let (access, cause) = self.blame_access(top, address, info.is_some());
        let culprit_is_null = cause.as_ref().is_some_and(|cause| cause.contains(" is null"));
        let reasons = [cause, whereabouts.clone().filter(|_| !culprit_is_null)].into_iter().flatten();
        let reasons = reasons.collect::<Vec<_>>().join("; ");
        let summary = match (access, reasons.as_str()) {
            (_, "") => format!("Bad {kind} at an address that the target does not give."),
            (Some(access), _) => format!("Bad {kind} of {access}: {reasons}."),
            (None, _) => format!("Bad {kind}: {reasons}."),
        };
        let mut explanation = Explanation::new(&signal.to_string(), summary);
        explanation.details.extend(address.map(|address| format!("The {kind} was at {address}.")));
        explanation.details.extend(text.map(|text| format!("The instruction at {pc} is: {text}")));
        Some(explanation)
    }

    /// The expression that made a bad access, and what is wrong with its pointer.
    fn blame_access(
        &mut self,
        top: FrameId,
        address: Option<LoadAddress>,
        is_told: bool,
    ) -> (Option<String>, Option<String>) {
        let is_x86_64 = self.target.arch().ok() == Some(Arch::X86_64);
        let is_hit = |start: LoadAddress, size: u64| match address {
            Some(address) => address - start < size,
            None if is_told => is_x86_64 && is_impossible(start),
            // With no word from the target, only a null pointer is sure to fault.
            None => start.0 < 4096,
        };
        let Some(own) = self.first_user_frame(top.thread).ok().flatten() else { return (None, None) };
        let mut culprits = if own == top { self.dereferenced(top, &is_hit) } else { Vec::new() };
        if let [Culprit { access, .. }, others @ ..] = &culprits[..] {
            return (access.clone().filter(|_| others.is_empty()), listed(&culprits));
        }
        // A macro or a library has used a pointer that it was given, perhaps at some offset.
        culprits = self.dereferenced(own, &is_hit);
        if culprits.is_empty() {
            culprits =
                self.pointers_in(own, &|value| is_hit(value, if value.0 == 0 { NULL_AREA } else { 256 }));
        }
        let callee = own.level.checked_sub(1).and_then(|level| self.target.frame(top.thread, level).ok()?);
        let cause = listed(&culprits).map(|cause| match (callee, self.place_of(own)) {
            (Some(callee), Some(place)) => {
                format!("{cause} in {place}, which called {}", callee.name().map_or("a library", |name| name))
            }
            _ => cause,
        });
        (None, cause)
    }

    fn mapping_at(&mut self, address: LoadAddress) -> Option<MemoryRegion> {
        let (backend, pid) = self.target.link().ok()?;
        backend.memory_regions(pid).ok()?.into_iter().find(|region| region.range.contains(&address))
    }

    fn describe_memory(
        &mut self,
        address: LoadAddress,
        region: Option<&MemoryRegion>,
        info: Option<SignalInfo>,
    ) -> String {
        /// `SEGV_MAPERR`
        const UNMAPPED: i32 = 1;
        let loaded = self.target.modules.at(address);
        let section =
            loaded.and_then(|loaded| Some(loaded.module.section_at(address.in_file(loaded.bias))?.clone()));
        let name = self.target.symbol_offset(address).map(|symbol| symbol.to_string());
        let place = match name.or(section.as_ref().map(|section| section.name.clone())) {
            Some(name) => format!("{address}, in {name},"),
            None => address.to_string(),
        };
        match region.map(|region| region.permissions) {
            Some(allowed) if allowed.read && !allowed.write => format!("{place} is read-only"),
            Some(allowed) if !allowed.read => format!("{place} is protected from all access"),
            None if section.is_some_and(|section| !section.writable) => format!("{place} is read-only"),
            None if info.is_some_and(|info| info.code == UNMAPPED) => {
                format!("nothing is mapped at {address}")
            }
            _ => format!("the address is {address}"),
        }
    }

    fn explain_execution(&mut self, thread: ThreadNumber, pc: LoadAddress) -> Explanation {
        let caller =
            self.frame_id(thread, 1).ok().filter(|&id| self.provenance(id).ok() == Some(Provenance::User));
        let culprits =
            caller.map(|caller| self.pointers_in(caller, &|value| value == pc)).unwrap_or_default();
        let state = match self.mapping_at(pc) {
            _ if pc.0 == 0 => "a null pointer".to_owned(),
            Some(region) if !region.permissions.execute => format!("{pc}, which is not executable"),
            _ => format!("{pc}, where there is no code"),
        };
        let summary = match listed(&culprits).zip(caller.and_then(|caller| self.place_of(caller))) {
            Some((cause, place)) => {
                format!("Bad call: {cause} in {place}, so the program tried to execute {state}.")
            }
            None => format!("Bad jump, call or return: the program tried to execute {state}."),
        };
        Explanation::new("SIGSEGV", summary)
    }

    fn explain_overflow(
        &mut self,
        thread: ThreadNumber,
        address: LoadAddress,
        effort: Effort,
    ) -> Option<Explanation> {
        let (top, caller) =
            (self.target.machine_frame(thread, 0).ok()??, self.target.machine_frame(thread, 1).ok()??);
        // A caller that can be found shows that the stack pointer has not just been overwritten.
        if !(top.sp - STACK_REACH..top.cfa?).contains(&address) || self.target.modules.at(caller.pc).is_none()
        {
            return None;
        }
        let frames = (0..RECURSION_SAMPLE).map_while(|level| self.target.frame(thread, level).ok().flatten());
        let frames: Vec<_> = frames.collect();
        // The innermost frames may be of anything that the recursion happened to call last.
        let outer = &frames[frames.len() / 2..];
        let repeats = |&cycle: &usize| {
            outer.len() >= 3 * cycle && outer.iter().zip(&outer[cycle..]).all(|(a, b)| a.name() == b.name())
        };
        let mut explanation = Explanation::new("stack overflow", String::new());
        if let Some(cycle) = (1..=LONGEST_CYCLE).find(repeats) {
            let has_own = outer[..cycle].iter().any(|frame| frame.provenance() == Provenance::User);
            let turn =
                outer[..cycle].iter().rev().filter(|it| !has_own || it.provenance() == Provenance::User);
            let names: Vec<&str> = turn.clone().map(|frame| frame.name().map_or("??", |name| name)).collect();
            explanation.summary =
                format!("Stack overflow in the recursion {} -> {}.", names.join(" -> "), names[0]);
            let sites = turn.filter_map(|frame| Some((frame.name()?, frame.position()?)));
            let site = |(name, at): (_, &crate::SourcePosition)| {
                format!("{name} goes on at {}:{}.", at.file.name.display(), at.line)
            };
            explanation.details.extend(sites.map(site));
        } else {
            let size = |frame: &&std::rc::Rc<crate::stack::Frame>| {
                frame.machine.cfa.map_or(0, |cfa| cfa - frame.machine.sp)
            };
            let largest = frames.iter().max_by_key(size)?;
            let name = largest.name().map_or("??", |name| name);
            explanation.summary = format!(
                "Stack overflow. Of the innermost frames, the largest is {name}'s, with {} bytes.",
                size(&largest)
            );
        }
        if effort == Effort::Study {
            let depth = self.stack_depth(thread, None).ok()?;
            let used = self.target.frame(thread, depth - 1).ok()??.machine.sp - top.sp;
            explanation.details.push(format!("The stack has {depth} frames in {} KiB.", used.div_ceil(1024)));
        }
        Some(explanation)
    }

    pub(super) fn explain_arithmetic(
        &mut self,
        thread: ThreadNumber,
        info: Option<SignalInfo>,
    ) -> Option<Explanation> {
        let code = info.map_or(INTEGER_DIVISION, |info| info.code);
        if let Some(fault) = usize::try_from(code - 3).ok().and_then(|index| FLOAT_FAULTS.get(index)) {
            return Some(Explanation::new("SIGFPE", format!("A floating-point {fault} has trapped.")));
        }
        let frame = self.first_user_frame(thread).ok()?.filter(|_| code == INTEGER_DIVISION)?;
        let statement = self.statement_of(frame);
        let divisors = statement.divisors(&mut self.scope(Some(frame)).ok()?);
        let equal_to = |number| {
            let names: Vec<_> = divisors
                .iter()
                .filter(|(_, value)| *value == Some(number))
                .map(|(text, _)| text.as_str())
                .collect();
            (!names.is_empty()).then(|| names.join(" and "))
        };
        // x86 raises the same fault when the most negative number is divided by -1.
        let summary = match (equal_to(0), equal_to(-1).filter(|_| divisors.len() == 1)) {
            (Some(zero), _) => format!("Division by zero: {zero} is 0."),
            (None, Some(one)) => format!("A division overflowed: {one} is -1."),
            (None, None) if info.is_some() => {
                "An integer division by zero, or one that overflowed.".to_owned()
            }
            (None, None) => return None,
        };
        Some(Explanation::new("SIGFPE", summary))
    }

    pub(super) fn explain_instruction(&mut self, thread: ThreadNumber) -> Option<Explanation> {
        let pc = self.target.pc(thread).ok()?;
        let instruction = self.instructions_from(pc, 1).ok()?.pop()?;
        let summary = match self.target.static_instruction(pc).map(|decoded| decoded.flow) {
            Some(Flow::Trap) => format!(
                "The program ran {}, a trap that compilers put where it must never get.",
                instruction.text
            ),
            Some(_) => format!("The processor refuses the instruction {}.", instruction.text),
            None => format!("The bytes at {pc} are no instruction that the processor or Scry knows."),
        };
        Some(Explanation::new("SIGILL", summary))
    }
}

impl crate::target::Target {
    /// Whether the instruction at `pc` reads memory or writes it, if it does just one or writes what it reads.
    fn direction_at(&mut self, pc: LoadAddress) -> Option<Access> {
        let (arch, decoder) = (self.arch().ok()?, self.decoder_at(pc).ok()??);
        let bytes = self.code_bytes(pc, arch::of(arch).ok()?.longest_instruction);
        arch::direction(arch, &decoder.text(&bytes, pc, crate::Flavor::Intel)?)
    }
}
