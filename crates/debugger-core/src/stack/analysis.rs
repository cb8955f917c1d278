//! Unwind plans made by following what instructions do to the stack.
//!
//! One path through the code is run on symbols in place of numbers. Compilers keep the stack in the
//! same shape on every path to an instruction, so any path will do. It leads either from the function's
//! entry to the pc, or, which needs no symbol, from the pc to a return.
//!
//! A call that never returns is followed by code that is not its continuation, so paths with fewer
//! calls are tried first. The result is still a guess, which the unwinder checks before it believes it.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use scry_symbols::unwind::{Formula, Plan, PlanSource, Rule};
use scry_target_api::LoadAddress;

use super::symbolic::{State, Value};
use crate::arch::{Architecture, Decoded, Flow};

/// The program's code.
pub(super) trait Text {
    fn decode(&mut self, address: LoadAddress) -> Option<Decoded>;

    /// Whether a function is known to be entered at `address`.
    fn is_entry(&mut self, address: LoadAddress) -> bool;
}

/// How far to look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// A few instructions, and past no call: what is found is certain.
    Epilogue,
    Function,
}

impl Reach {
    pub(super) fn instructions(self, arch: &Architecture) -> usize {
        match self {
            // These machines have more registers to restore.
            Reach::Epilogue if arch.link_register.is_some() => 32,
            Reach::Epilogue => 16,
            Reach::Function => 20_000,
        }
    }
}

/// The paths that are still to be followed.
struct Search {
    pending: VecDeque<(LoadAddress, State)>,
    seen: HashSet<LoadAddress>,
    reach: Reach,
    most_instructions: usize,
    /// The state at the last jump through a table, or else after the last call.
    body: Option<State>,
    met_table: bool,
}

impl Search {
    fn new(arch: &Architecture, start: LoadAddress, reach: Reach) -> Search {
        let pending = VecDeque::from([(start, State::default())]);
        let most_instructions = reach.instructions(arch);
        Search { pending, seen: HashSet::new(), reach, most_instructions, body: None, met_table: false }
    }

    fn next(&mut self) -> Option<(LoadAddress, State)> {
        while self.seen.len() < self.most_instructions {
            let (address, state) = self.pending.pop_front()?;
            if self.seen.insert(address) {
                return Some((address, state));
            }
        }
        None
    }

    fn step(&mut self, address: LoadAddress, instruction: &Decoded, mut state: State) {
        instruction.effects.iter().for_each(|&effect| state.apply(effect));
        let next = address + instruction.length;
        if instruction.is_conditional {
            self.pending.push_front((next, state.clone()));
        }
        match (instruction.flow, instruction.target) {
            (Flow::Call, _) if self.reach == Reach::Epilogue => {}
            (Flow::Call, _) => {
                if !self.met_table {
                    self.body = Some(state.clone());
                }
                self.pending.push_back((next, state));
            }
            (Flow::Jump, Some(target)) => self.pending.push_front((target, state)),
            (Flow::ConditionalJump, Some(target)) => {
                self.pending.push_front((target, state.clone()));
                self.pending.push_front((next, state));
            }
            (Flow::IndirectJump, _) if instruction.reference.is_none() && !self.met_table => {
                (self.body, self.met_table) = (Some(state), true);
            }
            (Flow::Return | Flow::IndirectJump | Flow::Trap, _) => {}
            _ => self.pending.push_front((next, state)),
        }
    }
}

/// The plan for the instruction that covers `pc`, from those that lead there from the start of `function`.
pub(super) fn from_entry(
    arch: &Architecture,
    text: &mut dyn Text,
    function: &Range<LoadAddress>,
    pc: LoadAddress,
) -> Option<Plan> {
    let mut search = Search::new(arch, function.start, Reach::Function);
    // After a jump or a return comes either the target of a branch, or a block that only a jump table
    // or an exception leads to. Those start with the stack as the function's body has it.
    let mut orphans = Vec::new();
    loop {
        while let Some((address, state)) = search.next() {
            let Some(instruction) = function.contains(&address).then(|| text.decode(address)).flatten()
            else {
                continue;
            };
            if (address..address + instruction.length).contains(&pc) {
                return plan_since_entry(arch, &state);
            }
            if matches!(instruction.flow, Flow::Jump | Flow::IndirectJump | Flow::Return | Flow::Trap) {
                orphans.push(address + instruction.length);
            }
            search.step(address, &instruction, state);
        }
        let unseen = orphans.iter().filter(|&&start| start <= pc && !search.seen.contains(&start));
        let nearest = *unseen.max()?;
        orphans.retain(|&start| start != nearest);
        search.pending.push_back((nearest, search.body.clone()?));
    }
}

fn plan_since_entry(arch: &Architecture, state: &State) -> Option<Plan> {
    let sp = arch.stack_pointer;
    let depth = |register| state.address(register, 0).filter(|&(base, _)| base == sp).map(|(_, depth)| depth);
    // A frame pointer that points at its own saved value outlasts `alloca` and stack probes.
    let is_chained = |depth: &i64| state.saved_at(arch.frame_pointer) == Some((sp, *depth));
    let (base, depth) = match depth(arch.frame_pointer).filter(is_chained) {
        Some(depth) => (arch.frame_pointer, depth),
        None => {
            let mut bases = [sp, arch.frame_pointer].into_iter().chain(arch.callee_saved.iter().copied());
            bases.find_map(|base| Some((base, depth(base)?)))?
        }
    };
    let top = state.address(sp, 0).map_or(i64::MIN, |(_, top)| top);
    let rule = |register| {
        let is_unchanged = state.register(register) == Value::Sum(register, 0);
        match state.saved_at(register) {
            // Until the copy is popped, another path to here may have changed the register.
            Some((origin, offset)) if origin == sp && (offset >= top || !is_unchanged) => {
                Rule::At(Formula::Cfa(offset.wrapping_sub(arch.call_pushes)))
            }
            _ if is_unchanged => Rule::In(register),
            _ => Rule::Lost,
        }
    };
    let mut plan = after_call(arch, 0);
    plan.source = PlanSource::Analysis;
    plan.cfa = Formula::Register(base, arch.call_pushes.wrapping_sub(depth));
    if let Some(link) = arch.link_register {
        plan.rules =
            vec![(arch.program_counter, Some(rule(link)).filter(|rule| !matches!(rule, Rule::Lost))?)];
    }
    plan.rules.extend(arch.callee_saved.iter().map(|&register| (register, rule(register))));
    Some(plan)
}

/// The plan at `pc`, from the instructions that lead from there to a return or a tail call.
pub(super) fn to_return(
    arch: &Architecture,
    text: &mut dyn Text,
    pc: LoadAddress,
    follows_call: bool,
    reach: Reach,
) -> Option<Plan> {
    let mut search = Search::new(arch, pc, reach);
    let mut doubtful = None;
    let mut sp_at_call = follows_call.then_some((arch.stack_pointer, 0));
    while let Some((address, mut state)) = search.next() {
        let Some(instruction) = text.decode(address) else { continue };
        let leaves = match (instruction.flow, instruction.target) {
            _ if instruction.is_conditional => false,
            (Flow::Return, _) => true,
            (Flow::IndirectJump, _) => instruction.reference.is_some() || state.has_popped_link(arch),
            (Flow::Jump, Some(target)) => text.is_entry(target),
            _ => false,
        };
        let sp = state.address(arch.stack_pointer, 0);
        if instruction.flow == Flow::Call {
            sp_at_call = sp_at_call.or(sp);
        }
        if !leaves {
            if instruction.flow == Flow::IndirectJump && reach == Reach::Function {
                // One of a jump table's cases usually follows. After a tail call the next function does,
                // which starts with the same stack.
                search.pending.push_back((address + instruction.length, state.clone()));
            }
            search.step(address, &instruction, state);
            continue;
        }
        let link = match arch.link_register {
            Some(_) if instruction.flow == Flow::Return => {
                instruction.effects.iter().for_each(|&effect| state.apply(effect));
                Some(arch.program_counter)
            }
            link => link,
        };
        let sp = state.address(arch.stack_pointer, 0);
        // A call is seldom made with the stack as it is at a return. More likely the path has run on
        // from a fatal call into the next function.
        match plan_until_return(arch, &state, link) {
            Some(plan) if sp != sp_at_call => return Some(plan),
            plan => doubtful = doubtful.or(plan),
        }
    }
    doubtful
}

/// The return address is in `link` by the end of the path, or else on top of the stack.
fn plan_until_return(arch: &Architecture, state: &State, link: Option<u16>) -> Option<Plan> {
    let (base, offset) = state.address(arch.stack_pointer, arch.call_pushes)?;
    let place = |value| match value {
        Value::Sum(register, 0) => Rule::In(register),
        Value::Contents(base, offset) => Rule::At(Formula::Register(base, offset)),
        _ => Rule::Lost,
    };
    let rule = |register| match (state.register(register), state.saved_at(register)) {
        // Stored through one base and reloaded through another: perhaps from the same place.
        (Value::Contents(loaded, _), Some((stored, _)))
            if loaded != stored && stored == arch.stack_pointer =>
        {
            Rule::Lost
        }
        (value, _) => place(value),
    };
    let return_address =
        match link.map_or_else(|| state.load(arch.stack_pointer, 0), |link| state.register(link)) {
            // The path pushed something other than a register there, as a stub does before lazy binding.
            Value::Contents(base, ..0) if base == arch.stack_pointer => return None,
            value => Some(place(value)).filter(|rule| !matches!(rule, Rule::Lost))?,
        };
    let mut rules = vec![(arch.program_counter, return_address)];
    rules.extend(arch.callee_saved.iter().map(|&register| (register, rule(register))));
    Some(Plan {
        source: PlanSource::Analysis,
        cfa: Formula::Register(base, offset),
        return_address: arch.program_counter,
        rules,
        is_signal_frame: false,
    })
}

/// The plan for code that has done nothing since it was called but push `pushed` bytes.
pub(super) fn after_call(arch: &Architecture, pushed: i64) -> Plan {
    Plan {
        source: PlanSource::Call,
        cfa: Formula::Register(arch.stack_pointer, arch.call_pushes + pushed),
        return_address: arch.program_counter,
        rules: vec![(
            arch.program_counter,
            arch.link_register.map_or(Rule::At(Formula::Cfa(-arch.call_pushes)), Rule::In),
        )],
        is_signal_frame: false,
    }
}

#[cfg(test)]
mod tests {
    use scry_target_api::Arch;

    use super::*;
    use crate::arch::{self, Decoder};

    const RBX: u16 = 3;
    const RBP: u16 = 6;
    const RSP: u16 = 7;

    struct Bytes(Vec<u8>, Box<dyn Decoder>);

    impl Text for Bytes {
        fn decode(&mut self, address: LoadAddress) -> Option<Decoded> {
            self.1.decode(self.0.get(address.0 as usize..)?, address)
        }

        fn is_entry(&mut self, _: LoadAddress) -> bool {
            false
        }
    }

    fn x86() -> &'static Architecture {
        arch::of(Arch::X86_64).unwrap()
    }

    fn text(bytes: Vec<u8>) -> Bytes {
        Bytes(bytes, (x86().new_decoder)().unwrap())
    }

    fn cfa(plan: Option<Plan>) -> Option<(u16, i64)> {
        match plan?.cfa {
            Formula::Register(base, offset) => Some((base, offset)),
            _ => None,
        }
    }

    /// Both analyses must find each instruction's offset from the stack pointer to the CFA.
    fn check(function: &[(&[u8], i64)]) {
        let mut text = text(function.iter().flat_map(|(bytes, _)| *bytes).copied().collect());
        let range = LoadAddress(0)..LoadAddress(text.0.len() as u64);
        let mut pc = range.start;
        for &(bytes, offset) in function {
            assert_eq!(
                cfa(from_entry(x86(), &mut text, &range, pc)),
                Some((RSP, offset)),
                "from entry, {pc}"
            );
            let ahead = cfa(to_return(x86(), &mut text, pc, false, Reach::Function));
            assert_eq!(ahead, Some((RSP, offset)), "to return, {pc}");
            pc = pc + bytes.len() as u64;
        }
    }

    #[test]
    fn a_return_in_the_middle_does_not_end_the_frame() {
        check(&[
            (&[0x53], 8),                    // push %rbx
            (&[0x48, 0x83, 0xec, 0x10], 16), // sub $16,%rsp
            (&[0x74, 0x06], 32),             // je past the first ret
            (&[0x48, 0x83, 0xc4, 0x10], 32), // add $16,%rsp
            (&[0x5b], 16),                   // pop %rbx
            (&[0xc3], 8),                    // ret
            (&[0xff, 0xd0], 32),             // call *%rax
            (&[0x48, 0x83, 0xc4, 0x10], 32), // add $16,%rsp
            (&[0x5b], 16),                   // pop %rbx
            (&[0xc3], 8),                    // ret
        ]);
    }

    #[test]
    fn a_case_of_a_jump_table_has_the_frame_of_the_jump() {
        // push %rbx; mov %edi,%ebx; jmp *%rax; pop %rbx; ret; nop; pop %rbx; ret
        let mut text = text(vec![0x53, 0x89, 0xfb, 0xff, 0xe0, 0x5b, 0xc3, 0x90, 0x5b, 0xc3]);
        let plan = from_entry(x86(), &mut text, &(LoadAddress(0)..LoadAddress(10)), LoadAddress(8)).unwrap();
        assert!(matches!(plan.rule(RBX), Some(Rule::At(Formula::Cfa(-16)))));
        assert_eq!(cfa(Some(plan)), Some((RSP, 16)));
    }

    #[test]
    fn a_realigned_frame_is_found_through_the_frame_pointer() {
        // push %rbp; mov %rsp,%rbp; and $-32,%rsp; nop; leave; ret
        let mut text = text(vec![0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xe0, 0x90, 0xc9, 0xc3]);
        let (function, pc) = (LoadAddress(0)..LoadAddress(11), LoadAddress(8));
        assert_eq!(cfa(from_entry(x86(), &mut text, &function, pc)), Some((RBP, 16)));
        assert_eq!(cfa(to_return(x86(), &mut text, pc, false, Reach::Epilogue)), Some((RBP, 16)));
    }

    #[test]
    fn the_function_after_a_fatal_call_is_not_its_continuation() {
        // call *%rax; jne 1f; call *%rax; another function's ret; 1: call *%rax; pop %rbx; ret
        let mut text = text(vec![0xff, 0xd0, 0x75, 0x03, 0xff, 0xd0, 0xc3, 0xff, 0xd0, 0x5b, 0xc3]);
        assert_eq!(cfa(to_return(x86(), &mut text, LoadAddress(2), true, Reach::Function)), Some((RSP, 16)));
    }
}
