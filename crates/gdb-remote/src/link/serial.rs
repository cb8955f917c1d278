//! Serial devices.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use nix::sys::termios::{self, BaudRate, ControlFlags, SetArg};

const SPEEDS: &[(u32, BaudRate)] = &[
    (1200, BaudRate::B1200),
    (2400, BaudRate::B2400),
    (4800, BaudRate::B4800),
    (9600, BaudRate::B9600),
    (19_200, BaudRate::B19200),
    (38_400, BaudRate::B38400),
    (57_600, BaudRate::B57600),
    (115_200, BaudRate::B115200),
    (230_400, BaudRate::B230400),
    #[cfg(any(target_os = "linux", target_os = "android"))]
    (460_800, BaudRate::B460800),
    #[cfg(any(target_os = "linux", target_os = "android"))]
    (921_600, BaudRate::B921600),
    #[cfg(any(target_os = "linux", target_os = "android"))]
    (1_000_000, BaudRate::B1000000),
    #[cfg(any(target_os = "linux", target_os = "android"))]
    (2_000_000, BaudRate::B2000000),
];

pub(super) fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_char_device())
}

/// Opens a device so that it passes every byte unchanged.
pub(super) fn open(path: &Path, baud: Option<u32>) -> io::Result<File> {
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let device = File::options().read(true).write(true).custom_flags(flags).open(path)?;
    let mut settings = termios::tcgetattr(&device)?;
    termios::cfmakeraw(&mut settings);
    settings.control_flags |= ControlFlags::CLOCAL | ControlFlags::CREAD;
    if let Some(baud) = baud {
        let Some(&(_, speed)) = SPEEDS.iter().find(|entry| entry.0 == baud) else {
            let known: Vec<_> = SPEEDS.iter().map(|entry| entry.0.to_string()).collect();
            let message = format!("the baud rate {baud} is not one of {}", known.join(", "));
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        };
        // The `libc` crate names a version of `cfsetspeed` that a static glibc does not have.
        #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
        {
            settings.control_flags -= ControlFlags::CBAUD;
            settings.control_flags |= ControlFlags::from_bits_retain(speed as libc::tcflag_t);
        }
        #[cfg(not(all(target_env = "gnu", target_feature = "crt-static")))]
        termios::cfsetspeed(&mut settings, speed)?;
    }
    termios::tcsetattr(&device, SetArg::TCSANOW, &settings)?;
    Ok(device)
}
