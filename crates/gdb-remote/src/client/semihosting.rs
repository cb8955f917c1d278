//! The protocol's File-I/O: a program with no system of its own uses this machine's console and files.
//!
//! A request comes in place of a stop reply. The target waits meanwhile, so its memory can be reached.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Instant, SystemTime};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::poll::PollFlags;
use nix::sys::stat::Mode;
use scry_target_api::{Event, LoadAddress, Result};

use super::Client;
use super::run::Interruption;
use crate::codec::{Fields, FileErrno, FileStat, Malformed, OpenFlags, parse_hex};
use crate::link::wait_for;

/// The most that one read or write moves. The program asks again for the rest.
const LONGEST_TRANSFER: usize = 1 << 20;
const LONGEST_TEXT: usize = 1 << 16;
const MOST_FILES: u64 = 256;

/// What a program on a board may do on this machine, besides using the console.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostAccess {
    /// Open, rename and remove files.
    pub files: bool,
    /// Run shell commands.
    pub shell: bool,
}

enum Descriptor {
    Input,
    Output,
    File(File),
}

pub(super) struct Semihosting {
    pub(super) access: HostAccess,
    descriptors: BTreeMap<u64, Descriptor>,
    /// The buffer of a read from the console that waits for something to be typed.
    pub(super) reading: Option<(LoadAddress, usize)>,
}

impl Default for Semihosting {
    fn default() -> Self {
        let descriptors = (0..).zip([Descriptor::Input, Descriptor::Output, Descriptor::Output]).collect();
        Semihosting { access: HostAccess::default(), descriptors, reading: None }
    }
}

impl Semihosting {
    fn descriptor(&mut self, fields: &mut Fields<'_>) -> io::Result<&mut Descriptor> {
        Ok(fields.hex(b',').ok().and_then(|fd| self.descriptors.get_mut(&fd)).ok_or(Errno::EBADF)?)
    }

    fn open(&mut self, path: &Path, mut fields: Fields<'_>) -> io::Result<u64> {
        let flags = OpenFlags(fields.hex(b',')?).to_host().ok_or(Errno::EINVAL)?;
        let mode =
            Mode::from_bits_truncate(fields.hex(b',')?) & (Mode::S_IRWXU | Mode::S_IRWXG | Mode::S_IRWXO);
        let fd = (3..MOST_FILES).find(|fd| !self.descriptors.contains_key(fd)).ok_or(Errno::EMFILE)?;
        // A pipe or a device could hold the debugger up for ever.
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(Errno::ENODEV.into());
        }
        let file = open(path, OFlag::from_bits_retain(flags) | OFlag::O_CLOEXEC, mode)?;
        self.descriptors.insert(fd, Descriptor::File(file.into()));
        Ok(fd)
    }

    fn seek(&mut self, mut fields: Fields<'_>) -> io::Result<u64> {
        let Descriptor::File(file) = self.descriptor(&mut fields)? else { return Err(Errno::ESPIPE.into()) };
        let sign = if fields.eat("-") { -1 } else { 1 };
        let offset = fields.hex::<u64>(b',')?.cast_signed().wrapping_mul(sign);
        file.seek(match fields.hex(b',')? {
            0u8 => SeekFrom::Start(offset.try_into().map_err(|_| Errno::EINVAL)?),
            1 => SeekFrom::Current(offset),
            2 => SeekFrom::End(offset),
            _ => return Err(Errno::EINVAL.into()),
        })
    }
}

impl Client {
    /// Chooses what the program may do on this machine. At first it has only the console.
    pub fn set_host_access(&mut self, access: HostAccess) {
        self.semihosting.access = access;
    }

    /// Carries out what follows the `F` of a request.
    pub(super) fn serve_call(&mut self, request: &[u8]) -> Result<()> {
        self.channel.busy = false;
        let outcome = self.call(Fields::new(request));
        self.channel.busy = true;
        if self.semihosting.reading.is_some() { Ok(()) } else { self.answer_call(outcome) }
    }

    /// Completes a read from the console, if input or an interrupt comes in time. Returns whether it did.
    pub(super) fn await_input(
        &mut self,
        wake: Option<BorrowedFd<'_>>,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let input = io::stdin();
        let interrupted = matches!(self.interruption, Interruption::Awaited(_));
        if !interrupted && !wait_for(input.as_fd(), PollFlags::POLLIN, wake, deadline).unwrap_or(true) {
            return Ok(false);
        }
        let Some((buffer, length)) = self.semihosting.reading.take() else { return Ok(true) };
        let mut bytes = vec![0; length];
        let count = if interrupted { Err(Errno::EINTR) } else { nix::unistd::read(&input, &mut bytes) };
        self.channel.busy = false;
        let outcome = count.map_err(io::Error::from).and_then(|count| self.store(buffer, &bytes[..count]));
        self.channel.busy = true;
        self.answer_call(outcome).map(|()| true)
    }

    fn answer_call(&mut self, outcome: io::Result<u64>) -> Result<()> {
        self.channel.check()?;
        // A target that waits for an answer overlooks the usual interrupt, so the answer repeats it.
        let interrupted = matches!(self.interruption, Interruption::Awaited(_));
        let reply = match outcome {
            Ok(value) => format!("F{value:x}{}", if interrupted { ",0,C" } else { "" }),
            Err(error) => {
                format!("F-1,{:x}{}", FileErrno::from(error).0, if interrupted { ",C" } else { "" })
            }
        };
        self.channel.connection.queue(reply.as_bytes());
        self.channel.flush()
    }

    fn call(&mut self, mut fields: Fields<'_>) -> io::Result<u64> {
        match fields.until(b',') {
            b"open" => self.host_path(&mut fields).and_then(|path| self.semihosting.open(&path, fields)),
            b"close" => {
                let fd = fields.hex(b',').ok();
                fd.and_then(|fd| self.semihosting.descriptors.remove(&fd)).ok_or(Errno::EBADF)?;
                Ok(0)
            }
            b"read" => self.read_for_program(fields),
            b"write" => self.write_for_program(fields),
            b"lseek" => self.semihosting.seek(fields),
            b"rename" => fs::rename(self.host_path(&mut fields)?, self.host_path(&mut fields)?).map(|()| 0),
            b"unlink" => fs::remove_file(self.host_path(&mut fields)?).map(|()| 0),
            b"stat" => {
                let status = FileStat::from(self.host_path(&mut fields)?.metadata()?);
                self.store_result(fields, &FileStat { dev: 0, ..status }.encode())
            }
            b"fstat" => {
                // The protocol has a device number for files, and another for the console.
                let console = |mode| FileStat { dev: 1, mode, nlink: 1, blksize: 512, ..FileStat::default() };
                let status = match self.semihosting.descriptor(&mut fields)? {
                    Descriptor::File(file) => FileStat { dev: 0, ..file.metadata()?.into() },
                    Descriptor::Input => console(0o020_400),
                    Descriptor::Output => console(0o020_200),
                };
                self.store_result(fields, &status.encode())
            }
            b"gettimeofday" => {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                let (seconds, micros) = (now.as_secs() as u32, u64::from(now.subsec_micros()));
                self.store_result(fields, &[&seconds.to_be_bytes()[..], &micros.to_be_bytes()].concat())
            }
            b"isatty" => {
                let descriptor = self.semihosting.descriptor(&mut fields);
                Ok(matches!(descriptor, Ok(Descriptor::Input | Descriptor::Output)).into())
            }
            b"system" => self.run_for_program(fields),
            _ => Err(Errno::ENOSYS.into()),
        }
    }

    fn read_for_program(&mut self, mut fields: Fields<'_>) -> io::Result<u64> {
        let descriptor = self.semihosting.descriptor(&mut fields)?;
        let (buffer, length) = buffer(&mut fields)?;
        let mut bytes = vec![0; length];
        let count = match descriptor {
            Descriptor::File(file) => file.read(&mut bytes)?,
            Descriptor::Output => return Err(Errno::EBADF.into()),
            Descriptor::Input => {
                self.semihosting.reading = (length > 0).then_some((buffer, length));
                0
            }
        };
        self.store(buffer, &bytes[..count])
    }

    fn write_for_program(&mut self, mut fields: Fields<'_>) -> io::Result<u64> {
        let mut target = fields;
        fields.until(b',');
        let (buffer, length) = buffer(&mut fields)?;
        let bytes = self.load(buffer, length)?;
        match self.semihosting.descriptor(&mut target)? {
            Descriptor::File(file) => file.write_all(&bytes)?,
            Descriptor::Output => self.events.push(Event::Output(bytes)),
            Descriptor::Input => return Err(Errno::EBADF.into()),
        }
        Ok(length as u64)
    }

    fn run_for_program(&mut self, mut fields: Fields<'_>) -> io::Result<u64> {
        let (command, allowed) = (self.text(&mut fields)?, self.semihosting.access.shell);
        // With no command, the program only asks whether there is a shell.
        if command.is_empty() {
            return Ok(allowed.into());
        } else if !allowed {
            return Err(Errno::EPERM.into());
        }
        let done = Command::new("/bin/sh").arg("-c").arg(command).stdin(Stdio::null()).output()?;
        self.events.push(Event::Output([done.stdout, done.stderr].concat()));
        Ok(done.status.code().ok_or(Errno::EINTR)?.unsigned_abs().into())
    }

    fn host_path(&mut self, fields: &mut Fields<'_>) -> io::Result<PathBuf> {
        if self.semihosting.access.files { Ok(self.text(fields)?.into()) } else { Err(Errno::EACCES.into()) }
    }

    /// A string in the program, given as `address/length`, where the length counts the terminator.
    fn text(&mut self, fields: &mut Fields<'_>) -> io::Result<OsString> {
        let (address, length) = (LoadAddress(fields.hex(b'/')?), fields.until(b','));
        // QEMU 10 puts a stray letter after the length.
        let length = parse_hex(length.strip_suffix(b"x").unwrap_or(length))?;
        if length > LONGEST_TEXT {
            return Err(Errno::ENAMETOOLONG.into());
        }
        let bytes = self.load(address, length)?;
        Ok(OsString::from_vec(bytes.into_iter().take_while(|&byte| byte != 0).collect()))
    }

    fn load(&mut self, address: LoadAddress, length: usize) -> io::Result<Vec<u8>> {
        let bytes = self.current.and_then(|pid| self.read(pid, address, length).ok());
        Ok(bytes.filter(|bytes| bytes.len() == length).ok_or(Errno::EFAULT)?)
    }

    fn store(&mut self, address: LoadAddress, bytes: &[u8]) -> io::Result<u64> {
        self.current.and_then(|pid| self.write(pid, address, bytes).ok()).ok_or(Errno::EFAULT)?;
        Ok(bytes.len() as u64)
    }

    /// Fills the structure that the next field points to, unless that is null.
    fn store_result(&mut self, mut fields: Fields<'_>, bytes: &[u8]) -> io::Result<u64> {
        match fields.hex(b',')? {
            0 => Ok(0),
            address => self.store(LoadAddress(address), bytes).map(|_| 0),
        }
    }
}

fn buffer(fields: &mut Fields<'_>) -> std::result::Result<(LoadAddress, usize), Malformed> {
    Ok((LoadAddress(fields.hex(b',')?), LONGEST_TRANSFER.min(fields.hex(b',')?)))
}
