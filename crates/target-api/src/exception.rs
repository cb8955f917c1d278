//! Windows' exceptions. The seam reports each as the nearest signal, and this says the rest.

use std::fmt;

use crate::{LoadAddress, Signal};

const ACCESS_VIOLATION: u32 = 0xc000_0005;
const IN_PAGE_ERROR: u32 = 0xc000_0006;
const FAIL_FAST: u32 = 0xc000_0409;

/// Each code with its name in Windows' headers, or in words if it has none, and its signal.
const KNOWN: &[(u32, &str, Signal)] = &[
    (0x2047_4343, "C++ exception", Signal::SIGABRT),
    (0x4000_0015, "STATUS_FATAL_APP_EXIT", Signal::SIGABRT),
    (0x4000_001f, "STATUS_WX86_BREAKPOINT", Signal::SIGTRAP),
    (0x4001_0005, "DBG_CONTROL_C", Signal::SIGINT),
    (0x4001_0008, "DBG_CONTROL_BREAK", Signal::SIGINT),
    (0x8000_0001, "EXCEPTION_GUARD_PAGE", Signal::SIGSEGV),
    (0x8000_0002, "EXCEPTION_DATATYPE_MISALIGNMENT", Signal::SIGBUS),
    (0x8000_0003, "EXCEPTION_BREAKPOINT", Signal::SIGTRAP),
    (0x8000_0004, "EXCEPTION_SINGLE_STEP", Signal::SIGTRAP),
    (ACCESS_VIOLATION, "EXCEPTION_ACCESS_VIOLATION", Signal::SIGSEGV),
    (IN_PAGE_ERROR, "EXCEPTION_IN_PAGE_ERROR", Signal::SIGBUS),
    (0xc000_0008, "EXCEPTION_INVALID_HANDLE", Signal::SIGABRT),
    (0xc000_000d, "STATUS_INVALID_PARAMETER", Signal::SIGABRT),
    (0xc000_0017, "STATUS_NO_MEMORY", Signal::SIGABRT),
    (0xc000_001d, "EXCEPTION_ILLEGAL_INSTRUCTION", Signal::SIGILL),
    (0xc000_0025, "EXCEPTION_NONCONTINUABLE_EXCEPTION", Signal::SIGABRT),
    (0xc000_0026, "EXCEPTION_INVALID_DISPOSITION", Signal::SIGABRT),
    (0xc000_008c, "EXCEPTION_ARRAY_BOUNDS_EXCEEDED", Signal::SIGSEGV),
    (0xc000_008d, "EXCEPTION_FLT_DENORMAL_OPERAND", Signal::SIGFPE),
    (0xc000_008e, "EXCEPTION_FLT_DIVIDE_BY_ZERO", Signal::SIGFPE),
    (0xc000_008f, "EXCEPTION_FLT_INEXACT_RESULT", Signal::SIGFPE),
    (0xc000_0090, "EXCEPTION_FLT_INVALID_OPERATION", Signal::SIGFPE),
    (0xc000_0091, "EXCEPTION_FLT_OVERFLOW", Signal::SIGFPE),
    (0xc000_0092, "EXCEPTION_FLT_STACK_CHECK", Signal::SIGFPE),
    (0xc000_0093, "EXCEPTION_FLT_UNDERFLOW", Signal::SIGFPE),
    (0xc000_0094, "EXCEPTION_INT_DIVIDE_BY_ZERO", Signal::SIGFPE),
    (0xc000_0095, "EXCEPTION_INT_OVERFLOW", Signal::SIGFPE),
    (0xc000_0096, "EXCEPTION_PRIV_INSTRUCTION", Signal::SIGILL),
    (0xc000_00fd, "EXCEPTION_STACK_OVERFLOW", Signal::SIGSEGV),
    (0xc000_0135, "STATUS_DLL_NOT_FOUND", Signal::SIGABRT),
    (0xc000_0139, "STATUS_ENTRYPOINT_NOT_FOUND", Signal::SIGABRT),
    (0xc000_013a, "STATUS_CONTROL_C_EXIT", Signal::SIGINT),
    (0xc000_0142, "STATUS_DLL_INIT_FAILED", Signal::SIGABRT),
    (0xc000_0194, "EXCEPTION_POSSIBLE_DEADLOCK", Signal::SIGALRM),
    (0xc000_0374, "STATUS_HEAP_CORRUPTION", Signal::SIGABRT),
    (FAIL_FAST, "STATUS_STACK_BUFFER_OVERRUN", Signal::SIGABRT),
    (0xc000_0417, "STATUS_INVALID_CRUNTIME_PARAMETER", Signal::SIGABRT),
    (0xc000_041d, "STATUS_FATAL_USER_CALLBACK_EXCEPTION", Signal::SIGABRT),
    (0xc000_0420, "STATUS_ASSERTION_FAILURE", Signal::SIGABRT),
    (0xc000_0602, "STATUS_FAIL_FAST_EXCEPTION", Signal::SIGABRT),
    (0xe043_4352, ".NET exception", Signal::SIGABRT),
    (0xe06d_7363, "C++ exception", Signal::SIGABRT),
];

/// An `EXCEPTION_RECORD`. `Display` gives a sentence without its full stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exception {
    /// What happened.
    pub code: u32,
    /// The instruction that caused it.
    pub address: LoadAddress,
    /// Details, which depend on the code.
    pub parameters: Vec<u64>,
}

impl Exception {
    /// The most parameters that a record holds.
    pub const MOST_PARAMETERS: usize = 15;

    /// Reads a record whose pointers take `word` bytes.
    pub fn parse(record: &[u8], word: usize) -> Option<Exception> {
        let number = |bytes| crate::ByteOrder::Little.decode(bytes) as u64;
        // After the code and its flags: the record that it is nested in, the address, and the count.
        let mut words = record.get(8..)?.chunks_exact(word).map(number).skip(1);
        let (address, count) = (LoadAddress(words.next()?), words.next()? as u32 as usize);
        let parameters = words.take(count.min(Self::MOST_PARAMETERS)).collect();
        Some(Exception { code: number(&record[..4]) as u32, address, parameters })
    }

    /// The name of a code, which may also be a process's exit code.
    pub fn name_of(code: u32) -> Option<&'static str> {
        KNOWN.iter().find(|known| known.0 == code).map(|known| known.1)
    }

    /// The signal that stands for it.
    pub fn signal(&self) -> Signal {
        KNOWN.iter().find(|known| known.0 == self.code).map_or(Signal::SIGABRT, |known| known.2)
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Exception {:#010x}", self.code)?;
        Exception::name_of(self.code).map_or(Ok(()), |name| write!(f, " ({name})"))?;
        write!(f, " at {}", self.address)?;
        match (self.code, self.parameters.as_slice()) {
            (ACCESS_VIOLATION | IN_PAGE_ERROR, [0, address, ..]) => write!(f, ", reading {address:#x}"),
            (ACCESS_VIOLATION | IN_PAGE_ERROR, [1, address, ..]) => write!(f, ", writing {address:#x}"),
            (ACCESS_VIOLATION | IN_PAGE_ERROR, [8, address, ..]) => write!(f, ", executing {address:#x}"),
            // Whatever its name says, this is how any fatal check ends a program.
            (FAIL_FAST, [2, ..]) => write!(f, ", a stack cookie was overwritten"),
            (FAIL_FAST, [7, ..]) => write!(f, ", the program called abort"),
            (FAIL_FAST, [reason, ..]) => write!(f, ", __fastfail({reason})"),
            _ => Ok(()),
        }
    }
}
