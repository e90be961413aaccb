//! A launched program's calls to the recorder's socket. None of them blocks.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem};

use ascribe_wire::{LaunchConfig, Message, Ring};

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: i32, previous: &mut i32) -> i32;
}

/// Socket calls act on a thread's pending cancellation, which the program's `fork` or `exit` would not have done.
struct Uncancellable(i32);

impl Uncancellable {
    fn begin() -> Uncancellable {
        const DISABLE: i32 = 1;

        let mut previous = 0;
        pthread_setcancelstate(DISABLE, &mut previous);
        Uncancellable(previous)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
    }
}

/// The configuration in the environment, if a recorder launched this program.
pub fn launch_config() -> Option<LaunchConfig> {
    // SAFETY: the name is a C string, and so is any result, which is copied at once.
    let text = unsafe { CStr::from_ptr(libc::getenv(LaunchConfig::VARIABLE.as_ptr()).as_ref()?) };
    LaunchConfig::parse(text.to_str().ok()?)
}

/// Makes a ring and hands it to the recorder. `None` if no recorder listens.
pub fn send_hello(launch: &LaunchConfig) -> Option<Ring> {
    let _uncancellable = Uncancellable::begin();
    let socket = connect(launch).ok()?;
    let (ring, file) = Ring::create_for(launch.config.calls.as_ref()).ok()?;
    send(&socket, &launch.sign(Message::Hello), Some(file.as_fd())).then_some(ring)
}

/// Makes the recorder's listener readable. Returns false if no recorder listens any more.
pub fn wake(launch: &LaunchConfig) -> bool {
    let _uncancellable = Uncancellable::begin();
    let sent = connect(launch).map(|socket| send(&socket, &launch.sign(Message::Wake), None));
    !sent.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

fn connect(launch: &LaunchConfig) -> io::Result<OwnedFd> {
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as u16, sun_path: [0; 108] };
    let name = address.sun_path[1..].iter_mut().zip(launch.socket.bytes());
    let length = mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + name.len();
    for (slot, byte) in name {
        *slot = byte as libc::c_char;
    }
    // SAFETY: the new descriptor has no other owner, and `length` lies within `address`.
    unsafe {
        let fd = libc::socket(libc::AF_UNIX, libc::SOCK_SEQPACKET | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC, 0);
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        let socket = OwnedFd::from_raw_fd(fd);
        match libc::connect(fd, (&raw const address).cast(), length as u32) {
            0 => Ok(socket),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn send(socket: &OwnedFd, bytes: &[u8], file: Option<BorrowedFd>) -> bool {
    #[repr(C)]
    struct Rights {
        header: libc::cmsghdr,
        fd: i32,
        padding: i32,
    }

    let mut data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: zero is a valid value of both C structs.
    let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { mem::zeroed() };
    message.msg_iov = &mut data;
    message.msg_iovlen = 1;
    if let Some(file) = file {
        rights.header.cmsg_len = mem::offset_of!(Rights, padding) as _;
        rights.header.cmsg_level = libc::SOL_SOCKET;
        rights.header.cmsg_type = libc::SCM_RIGHTS;
        rights.fd = file.as_raw_fd();
        message.msg_control = (&raw mut rights).cast();
        message.msg_controllen = size_of::<Rights>() as _;
    }
    // SAFETY: everything that `message` points to is live, with the lengths that it gives.
    unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) >= 0 }
}
