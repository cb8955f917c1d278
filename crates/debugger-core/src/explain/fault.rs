//! Faults: bad accesses, stack overflows, divisions and illegal instructions.

use scry_target_api::{LoadAddress, MemoryRegion, Signal};

use super::blame::{Blame, Fault};
use super::operands::Refusal;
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

impl Debugger {
    pub(super) fn explain_access(
        &mut self,
        thread: ThreadNumber,
        signal: Signal,
        info: Option<SignalInfo>,
        effort: Effort,
    ) -> Option<Explanation> {
        let (pc, top) = (self.target.pc(thread).ok()?, self.frame_id(thread, 0).ok()?);
        let mut address = match self.exception(thread) {
            // Windows gives the kind of access and then its address.
            Some(exception) => exception.parameters.get(1).copied().map(LoadAddress),
            None => info.and_then(SignalInfo::address),
        };
        let refusal = if address.is_none() { self.refusal(thread) } else { None };
        match refusal {
            Some(Refusal::Access(to) | Refusal::Misaligned(to)) => address = Some(to),
            Some(Refusal::Jump(to)) => return Some(self.explain_execution(thread, to, 0)),
            Some(Refusal::Return(to)) => {
                let summary =
                    format!("Bad return{}: the return address has become {to}.", self.in_user_code(thread));
                return Some(Explanation::new("SIGSEGV", summary));
            }
            None => address = address.or_else(|| self.unreadable_operand(thread)),
        }
        if address == Some(pc)
            || self.target.read_integer(pc, 1).is_err() && self.target.modules.at(pc).is_none()
        {
            return Some(self.explain_execution(thread, pc, 1));
        } else if let Some(overflow) =
            address.and_then(|address| self.explain_overflow(thread, address, effort))
        {
            return Some(overflow);
        }
        let region = address.and_then(|address| self.mapping_at(address));
        let is_read_only = region.as_ref().is_some_and(|it| it.permissions.read && !it.permissions.write);
        let text = self.instructions_from(pc, 1).ok().and_then(|found| Some(found.first()?.text.clone()));
        let direction = match is_read_only && signal == Signal::SIGSEGV && refusal.is_none() {
            true => Some(Access::Write),
            false => {
                self.instruction_text(thread).and_then(|it| arch::direction(self.target.arch().ok()?, &it))
            }
        };
        let kind = direction.map_or("access", |it| if it == Access::Read { "read" } else { "write" });
        let whereabouts = address.map(|address| match (signal, info.map(|info| info.code), &region) {
            _ if matches!(refusal, Some(Refusal::Access(_))) => format!("nothing can be mapped at {address}"),
            _ if refusal.is_some() => format!("{address} is misaligned"),
            (Signal::SIGBUS, Some(MISALIGNED), _) => format!("{address} is misaligned"),
            (Signal::SIGBUS, Some(PAST_THE_FILE), Some(MemoryRegion { name: Some(file), .. })) => {
                format!("{address} is past the end of the mapped file {}", file.display())
            }
            _ => self.describe_memory(address, region.as_ref(), info),
        });
        let (blame, caller) = self.blame_access(top, address, direction, info.is_some()).unwrap_or_default();
        let shown = if blame.is_in_doubt { &[] } else { &blame.culprits[..] };
        let cause = blame.cause().map(|cause| cause + &caller);
        let access = <&[_; 1]>::try_from(shown)
            .ok()
            .and_then(|[only]| only.access.clone())
            .filter(|_| caller.is_empty());
        // Nothing need be added about a null pointer.
        let whereabouts = whereabouts.filter(|_| !shown.iter().any(|culprit| culprit.is_null));
        let reasons = [cause.clone().filter(|_| !blame.is_in_doubt), whereabouts].into_iter().flatten();
        let reasons = reasons.collect::<Vec<_>>().join("; ");
        let summary = match (access, reasons.as_str()) {
            (_, "") => format!("Bad {kind} at an address that the target does not give."),
            (Some(access), _) => format!("Bad {kind} of {access}: {reasons}."),
            (None, _) => format!("Bad {kind}: {reasons}."),
        };
        let mut explanation = Explanation::new(&signal.to_string(), summary);
        let doubt = |cause| format!("Scry cannot tell whether this is the cause, but {cause}.");
        explanation.details.extend(cause.filter(|_| blame.is_in_doubt).map(doubt));
        explanation.details.extend(address.map(|address| format!("The {kind} was at {address}.")));
        explanation.details.extend(text.map(|text| format!("The instruction at {pc} is: {text}")));
        Some(explanation)
    }

    /// What is wrong in the user's statement and, if the access was in a library, words on how that was called.
    fn blame_access(
        &mut self,
        top: FrameId,
        address: Option<LoadAddress>,
        direction: Option<Access>,
        is_told: bool,
    ) -> Option<(Blame, String)> {
        let is_hit = |start: LoadAddress, size: u64| match address {
            Some(address) => address - start < size,
            // With no word from the target, only a null pointer is sure to fault.
            None => !is_told && start.0 < 4096,
        };
        let own = self.first_user_frame(top.thread).ok()??;
        let fault = Fault { is_hit: &is_hit, direction, is_direct: own == top };
        let mut blame = self.dereferenced(own, &fault);
        if blame.culprits.is_empty() {
            blame = self.handed_over(own, &fault);
        }
        let Some(level) = own.level.checked_sub(1) else { return Some((blame, String::new())) };
        let (callee, place) = (self.target.frame(top.thread, level).ok()??, self.place_of(own)?);
        Some((blame, format!(" in {place}, which called {}", callee.name().map_or("a library", |name| name))))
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
            None if info.is_none()
                && self.target.is_live()
                && self.target.read_integer(address, 1).is_err() =>
            {
                format!("{address} cannot be read")
            }
            _ => format!("the address is {address}"),
        }
    }

    /// The frame at `level` has sent the thread to `pc`, or has tried to.
    fn explain_execution(&mut self, thread: ThreadNumber, pc: LoadAddress, level: usize) -> Explanation {
        let caller = self
            .frame_id(thread, level)
            .ok()
            .filter(|&id| self.provenance(id).ok() == Some(Provenance::User));
        let cause = caller.and_then(|caller| self.called_pointers(caller, pc));
        let state = match self.mapping_at(pc) {
            _ if pc.0 == 0 => "a null pointer".to_owned(),
            Some(region) if !region.permissions.execute => format!("{pc}, which is not executable"),
            _ => format!("{pc}, where there is no code"),
        };
        let summary = match cause.zip(caller.and_then(|caller| self.place_of(caller))) {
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
        self.describe_overflow(thread, 0, effort)
    }

    /// The stack has run out in the frame at level `first`.
    pub(super) fn describe_overflow(
        &mut self,
        thread: ThreadNumber,
        first: usize,
        effort: Effort,
    ) -> Option<Explanation> {
        let frames = (first..first + RECURSION_SAMPLE)
            .map_while(|level| self.target.frame(thread, level).ok().flatten());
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
                format!("{name} goes on at {}:{}.", self.settings.file_names.of(&at.file).display(), at.line)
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
            let used = self.target.frame(thread, depth - 1).ok()??.machine.sp - frames.first()?.machine.sp;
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
        let frame = self.first_user_frame(thread).ok()?;
        // The compiler's own routines divide wide numbers. Any other library's division is not the statement's.
        let is_helper =
            |name: &String| name.starts_with("__") && (name.contains("div") || name.contains("mod"));
        let is_own = self.library_calls(thread).iter().all(is_helper);
        let statement = frame.filter(|_| is_own).map(|frame| self.statement_of(frame));
        let divisors = match &statement {
            Some(statement) => statement.divisors(&mut self.scope(frame).ok()?),
            None => Vec::new(),
        };
        let equal_to = |number| {
            let equal = divisors.iter().filter(|(_, value)| *value == number);
            let states: Vec<_> = equal.map(|(text, _)| format!("{text} is {number}")).collect();
            if states.is_empty() { String::new() } else { format!(": {}", states.join(" and ")) }
        };
        // x86 raises the same fault when the most negative number is divided by -1.
        let summary = match (self.divides_by_zero(thread), equal_to(0)) {
            _ if code != INTEGER_DIVISION => return None,
            (Some(false), _) => format!("A division overflowed{}.", equal_to(-1)),
            (None, zero) if zero.is_empty() => {
                info?;
                "An integer division by zero, or one that overflowed.".to_owned()
            }
            (_, zero) => format!("Division by zero{zero}."),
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
