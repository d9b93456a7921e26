//! The two things that only Linux's own calls can do. Elsewhere they do nothing.
#![allow(unsafe_code)]

use std::fs::File;
#[cfg(target_os = "linux")]
use std::os::fd::AsRawFd;

/// Whether some process has the file open for writing, if that can be told. After `Some(false)`, and until `file` is
/// closed, a process that opens it for writing waits and shows in [`writer_is_waiting`].
#[cfg(target_os = "linux")]
pub fn has_writer(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and neither call takes a pointer.
    let leased = unsafe {
        // A broken lease raises SIGIO, which would end the process. SIGURG is ignored unless handled.
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    };
    if leased {
        return Some(false);
    }
    let refused = std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN);
    (refused && is_local(file)).then_some(true)
}

/// NFS and SMB refuse a lease whenever the server has not delegated the file, which says nothing about writers.
#[cfg(target_os = "linux")]
fn is_local(file: &File) -> bool {
    const NETWORK_TYPES: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    rustix::fs::fstatfs(file).is_ok_and(|system| !NETWORK_TYPES.contains(&(system.f_type as u32)))
}

#[cfg(target_os = "linux")]
pub fn writer_is_waiting(leased: &File) -> bool {
    // SAFETY: the descriptor is open, and the call takes no pointer.
    unsafe { libc::fcntl(leased.as_raw_fd(), libc::F_GETLEASE) == libc::F_UNLCK }
}

/// Starts writing the file to the disk without waiting, so that a later sync finds less to do.
#[cfg(target_os = "linux")]
pub fn start_writeback(file: &File) {
    // SAFETY: the descriptor is open, and the call takes no pointer. The sync reports any error.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub fn has_writer(_: &File) -> Option<bool> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn writer_is_waiting(_: &File) -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub fn start_writeback(_: &File) {}
