//! Short functions on x86-64.
//!
//! `ret` is an indirect jump unless it finds the address that the call left. So the stack pointer is followed, and code
//! that could write over a return address is in doubt.

use iced_x86::{
    Decoder, FlowControl, Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use smallvec::{SmallVec, smallvec};

use super::{Code, Successors, all_paths_end};

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    address: u64,
    /// Where `rsp` points, and `rbp` if that is a frame pointer, counted from the first return address.
    rsp: i64,
    rbp: Option<i64>,
    /// For each direct call that is under way: where it goes on, and where its return address lies.
    callers: SmallVec<[(u64, i64); 2]>,
    /// Each frame pointer that was pushed: where it lies, and where it points.
    frames: SmallVec<[(i64, i64); 2]>,
}

/// Whether the function at `address` is short.
pub fn is_short_on_x86_64(address: u64, code: Code<'_>) -> bool {
    let mut factory = InstructionInfoFactory::new();
    all_paths_end(
        State { address, rsp: 0, rbp: None, callers: SmallVec::new(), frames: SmallVec::new() },
        &mut |state| {
            let instruction = Decoder::with_ip(64, code(state.address), state.address, 0).decode();
            step(state, &instruction, factory.info(&instruction))
        },
    )
}

fn step(state: &State, instruction: &Instruction, info: &InstructionInfo) -> Option<Successors<State>> {
    (!may_wait(instruction)).then_some(())?;
    let mut next = State { address: instruction.next_ip(), ..state.clone() };
    let target = (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target());
    Some(match instruction.flow_control() {
        FlowControl::Next => smallvec![follow_stack(next, instruction, info)?],
        FlowControl::UnconditionalBranch => smallvec![State { address: target?, ..next }],
        FlowControl::ConditionalBranch => smallvec![State { address: target?, ..next.clone() }, next],
        FlowControl::Call => {
            next.callers.push((next.address, next.rsp - 8));
            smallvec![State { address: target?, rsp: next.rsp - 8, ..next }]
        }
        FlowControl::Return if instruction.code() == iced_x86::Code::Retnq => match next.callers.pop() {
            None => (next.rsp == 0).then(Successors::new)?,
            Some((address, slot)) => {
                (next.rsp == slot).then(|| smallvec![State { address, rsp: slot + 8, ..next }])?
            }
        },
        _ => return None,
    })
}

/// Whether it repeats, waits, or enters the system.
fn may_wait(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let repeats = instruction.is_string_instruction()
        && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
    // Under a hypervisor, `cpuid` leaves the guest. The others are a spin's hint, waits, and VIA's ciphers, which loop.
    repeats
        || instruction.is_privileged()
        || instruction.is_save_restore_instruction()
        || matches!(
            instruction.mnemonic(),
            Cpuid
                | Pause
                | Mwait
                | Mwaitx
                | Umwait
                | Tpause
                | Enclu
                | Senduipi
                | Montmul
                | Xsha1
                | Xsha256
                | Xstore
                | Xcryptecb
                | Xcryptcbc
                | Xcryptctr
                | Xcryptcfb
                | Xcryptofb
        )
}

/// The state after an instruction that goes on to the next, unless its use of the stack is in doubt.
fn follow_stack(mut state: State, instruction: &Instruction, info: &InstructionInfo) -> Option<State> {
    use Register::{RBP, RSP};
    let place_of = |register: Register| match register.full_register() {
        RSP => Some(state.rsp),
        RBP => state.rbp,
        _ => None,
    };
    let restores_rbp = instruction.code() == iced_x86::Code::Leaveq
        || (instruction.mnemonic() == Mnemonic::Pop && instruction.op0_register() == RBP);
    for memory in info.used_memory() {
        // A frame pointer that is read is a copy of a stack address.
        let frames = state.frames.iter().map(|frame| frame.0).filter(|_| !restores_rbp);
        let is_write = !matches!(memory.access(), OpAccess::Read | OpAccess::CondRead);
        let returns = state.callers.iter().map(|caller| caller.1).chain([0]).filter(|_| is_write);
        for slot in frames.chain(returns) {
            let Some(base) = place_of(memory.base()) else {
                place_of(memory.index()).is_none().then_some(())?;
                continue;
            };
            let start = base
                .checked_add(memory.displacement().cast_signed())
                .filter(|_| memory.index() == Register::None)?;
            let size = i64::try_from(memory.memory_size().size()).ok().filter(|&size| size > 0)?;
            (start + size <= slot || slot + 8 <= start).then_some(())?;
        }
    }
    let registers = (instruction.op0_register(), instruction.op1_register());
    let immediate = || instruction.try_immediate(1).ok().map(u64::cast_signed);
    match (instruction.mnemonic(), registers) {
        (Mnemonic::Add, (RSP, _)) => state.rsp += immediate()?,
        (Mnemonic::Sub, (RSP, _)) => state.rsp -= immediate()?,
        (Mnemonic::Mov, (RBP, RSP)) => state.rbp = Some(state.rsp),
        (Mnemonic::Mov, (RSP, RBP)) => state.rsp = state.rbp?,
        (Mnemonic::Push, (RBP, _)) => {
            state.rsp -= 8;
            state.frames.extend(state.rbp.map(|rbp| (state.rsp, rbp)));
        }
        (mnemonic, _) if restores_rbp => {
            let slot = if mnemonic == Mnemonic::Leave { state.rbp? } else { state.rsp };
            let frame = state.frames.last().copied().filter(|frame| frame.0 == slot);
            state.frames.truncate(state.frames.len() - usize::from(frame.is_some()));
            state.frames.iter().all(|frame| frame.0 >= slot + 8).then_some(())?;
            (state.rsp, state.rbp) = (slot + 8, frame.map(|frame| frame.1));
        }
        (mnemonic, _) => {
            // With a copy of a stack address, any store could reach a return address.
            let operands =
                (0..instruction.op_count()).filter(|&index| instruction.op_kind(index) == OpKind::Register);
            let taken =
                (mnemonic == Mnemonic::Lea).then(|| [instruction.memory_base(), instruction.memory_index()]);
            let mut named =
                operands.map(|index| instruction.op_register(index)).chain(taken.into_iter().flatten());
            named.all(|register| place_of(register).is_none()).then_some(())?;
            match mnemonic {
                Mnemonic::Push | Mnemonic::Pop => {
                    state.rsp += i64::from(instruction.stack_pointer_increment())
                }
                _ => (!instruction.is_stack_instruction()).then_some(())?,
            }
        }
    }
    Some(state)
}
