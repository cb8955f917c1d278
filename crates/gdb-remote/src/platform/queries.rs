//! Requests about the machine rather than a program. A debug server answers them as the daemon does.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::unistd::{Group, User};
use scry_target_api::Pid;

use super::processes::{self, ProcessInfo};
use super::{machine, shell};
use crate::HostIo;
use crate::codec::{Fields, MAX_PAYLOAD, encode_text, parse_decimal, parse_hex_path};

/// One client's view of the machine.
#[derive(Debug, Default)]
pub(crate) struct HostQueries {
    pub(super) files: HostIo,
    /// What `qsProcessInfo` has yet to give.
    listing: std::vec::IntoIter<ProcessInfo>,
}

/// A request's name, and what follows the separator after it.
pub(super) fn split_request(packet: &[u8]) -> (&[u8], Fields<'_>) {
    let end = packet.iter().position(|byte| b":;".contains(byte)).unwrap_or(packet.len());
    (&packet[..end], Fields::new(packet.get(end + 1..).unwrap_or_default()))
}

impl HostQueries {
    /// The reply to `packet`, which is empty if it is not about the machine. `client` is the link.
    pub(crate) fn answer(&mut self, packet: &[u8], client: BorrowedFd<'_>) -> io::Result<Vec<u8>> {
        let (name, mut fields) = split_request(packet);
        let missing = || io::Error::from(Errno::ESRCH);
        let id = || parse_decimal::<u32>(split_request(packet).1.rest());
        let reply = match name {
            b"vFile" => return Ok(self.files.handle(packet).unwrap_or_default()),
            b"qHostInfo" => machine::host_info(),
            b"qModuleInfo" => machine::module_info(&self.path(fields.until(b';'))?)?,
            b"jModulesInfo" => machine::modules_info(fields.rest())?,
            b"qPathComplete" => {
                let directories_only = fields.hex::<u32>(b',')? != 0;
                machine::completions(&parse_hex_path(fields.rest())?, &self.directory()?, directories_only)
            }
            b"qUserName" => encode_text(User::from_uid(id()?.into())?.ok_or_else(missing)?.name),
            b"qGroupName" => encode_text(Group::from_gid(id()?.into())?.ok_or_else(missing)?.name),
            b"qfProcessInfo" | b"qsProcessInfo" => {
                if name == b"qfProcessInfo" {
                    self.listing = processes::matching(fields.rest())?.into_iter();
                }
                self.listing.next().ok_or_else(missing)?.encode()
            }
            b"qProcessInfoPID" => ProcessInfo::read(Pid(id()?)).ok_or_else(missing)?.encode(),
            b"qPlatform_shell" => return shell::run(fields, &self.directory()?, client),
            b"qPlatform_mkdir" | b"qPlatform_chmod" => {
                let (mode, path) = (fields.hex(b',')?, self.path(fields.rest())?);
                let outcome = match name {
                    // LLDB sends no permissions at all unless the user gives some.
                    b"qPlatform_mkdir" if mode == 0 => fs::create_dir_all(path),
                    b"qPlatform_mkdir" => DirBuilder::new().recursive(true).mode(mode).create(path),
                    _ => fs::set_permissions(path, Permissions::from_mode(mode)),
                };
                // Unlike those of `vFile`, these carry the host's error number.
                format!(
                    "F{:x}",
                    outcome.err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EINVAL))
                )
            }
            b"qSpeedTest" if fields.eat("response_size:") => {
                format!(
                    "data:{}",
                    "a".repeat(parse_decimal::<usize>(fields.until(b';'))?.min(MAX_PAYLOAD / 2))
                )
            }
            _ => String::new(),
        };
        Ok(reply.into())
    }

    /// Where the client's relative paths start. Each has its own, so the process's is never changed.
    pub(super) fn directory(&self) -> io::Result<PathBuf> {
        self.files.directory.clone().map_or_else(std::env::current_dir, Ok)
    }

    pub(super) fn path(&self, digits: &[u8]) -> io::Result<PathBuf> {
        Ok(self.directory()?.join(parse_hex_path(digits)?))
    }
}
