//! Invites the agent into launched programs, and accepts its calls.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, fs, io};

use ascribe_wire::calls::Arena;
use ascribe_wire::{Config, Invitation, Message, Ring};
use rustix::event::epoll;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketFlags, SocketType};

use crate::{Channel, Error, library};

/// Connections that stay silent are dropped, oldest first, beyond this many.
const MAX_SILENT: usize = 64;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Where the agents of a launched program and its descendants report.
///
/// Its descriptor becomes readable when an agent has started or has begun to hold an exit.
pub struct Listener {
    invitation: Invitation,
    library: PathBuf,
    // Not a datagram socket, whose queue holds ten messages in a container.
    socket: OwnedFd,
    silent: VecDeque<OwnedFd>,
    readiness: OwnedFd,
}

impl Listener {
    pub fn new(config: &Config) -> Result<Listener, Error> {
        let library = library::install()?;
        Listener::open(config.clone(), library).map_err(Error::during("listen for the agent"))
    }

    fn open(config: Config, library: PathBuf) -> io::Result<Listener> {
        let invitation = Invitation { config, socket: format!("ascribe-{:x}", random()?), token: random()? };
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        net::bind(&socket, &net::SocketAddrUnix::new_abstract_name(invitation.socket.as_bytes())?)?;
        net::listen(&socket, i32::MAX)?;
        let readiness = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        watch(&readiness, &socket)?;
        Ok(Listener { invitation, library, socket, silent: VecDeque::new(), readiness })
    }

    /// The variables to set on the launched program. They extend this process's own values.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let library = self.library.display();
        let mut variables = vec![
            (Invitation::VARIABLE.to_string_lossy().as_ref().into(), self.invitation.to_text().into()),
            ("ASCRIBE_TAGS".into(), self.library.clone().into()),
            extended("JAVA_TOOL_OPTIONS", " ", &format!("-agentpath:{library}")),
        ];
        let config = &self.invitation.config;
        if config.cpu_timer.is_some() || config.calls.is_some() || config.follows_heap() {
            let [shim, agent] =
                [&library::shim_beside(&self.library), &self.library].map(|it| library::for_preloading(it));
            variables.push(match config.follows_heap() {
                true => preloaded_first(&format!("{shim}:{agent}")),
                false => extended("LD_PRELOAD", ":", &agent),
            });
            // AddressSanitizer otherwise refuses to start behind a preloaded library.
            variables.push(extended("ASAN_OPTIONS", ":", "verify_asan_link_order=0"));
        }
        if self.invitation.config.devices {
            variables.extend(crate::devices::environment(&self.library));
        }
        variables
    }

    /// The agents that have started since the last call. It never blocks.
    pub fn accept(&mut self) -> Vec<Channel> {
        let mut channels = Vec::new();
        let waiting = std::mem::take(&mut self.silent);
        let arrived = std::iter::from_fn(|| net::accept_with(&self.socket, FLAGS).ok());
        for connection in waiting.into_iter().chain(arrived.take(1024)) {
            match self.receive(&connection) {
                Ok(channel) => channels.extend(channel),
                Err(Errno::AGAIN) => {
                    // This fails only for a connection that is watched already; closing one ends its watch.
                    let _ = watch(&self.readiness, &connection);
                    if self.silent.len() == MAX_SILENT {
                        self.silent.pop_front();
                    }
                    self.silent.push_back(connection);
                }
                Err(_) => {}
            }
        }
        channels
    }

    fn receive(&self, connection: &OwnedFd) -> Result<Option<Channel>, Errno> {
        let hello = self.invitation.sign(Message::Hello);
        let mut bytes = hello.map(|_| 0);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        net::recvmsg(connection, &mut [IoSliceMut::new(&mut bytes)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
        let file = ancillary.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        let ring = file.filter(|_| bytes == hello).and_then(|file| Ring::map(file.as_fd()).ok());
        // The target chooses the size, and reading a tree takes memory in proportion.
        let budget = self.invitation.config.calls.as_ref().map_or(0, |calls| calls.budget.max(Arena::SMALLEST_BUDGET));
        let ring = ring.filter(|ring| ring.arena().is_none_or(|arena| size_of_val(arena.nodes()) as u64 <= budget));
        Ok(peer_pid(connection.as_fd()).zip(ring).map(|(pid, ring)| Channel::new(pid, ring)))
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.readiness.as_fd()
    }
}

fn watch(readiness: &OwnedFd, socket: &OwnedFd) -> Result<(), Errno> {
    epoll::add(readiness, socket, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
}

/// `None` for a peer outside this PID namespace, whose pid of 0 rustix cannot represent.
pub(crate) fn peer_pid(connection: BorrowedFd) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` is a live ucred of `size` bytes.
    unsafe {
        libc::getsockopt(connection.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    (peer.pid > 0).then_some(peer.pid as u32)
}

fn random() -> io::Result<u128> {
    let mut bytes = [0; 16];
    io::Read::read_exact(&mut fs::File::open("/dev/urandom")?, &mut bytes)?;
    Ok(u128::from_le_bytes(bytes))
}

/// The shim must come before an allocator that the user preloads, and calls it. An outer recorder's is left out.
fn preloaded_first(libraries: &str) -> (OsString, OsString) {
    let (mut value, own) = (OsString::from(libraries), env::var_os("LD_PRELOAD").unwrap_or_default());
    let paths = own.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    for path in paths.filter(|path| !path.is_empty() && !library::is_agent(&path.to_string_lossy())) {
        value.extend([":".as_ref(), path]);
    }
    ("LD_PRELOAD".into(), value)
}

pub(crate) fn extended(name: &str, separator: &str, addition: &str) -> (OsString, OsString) {
    let mut value = env::var_os(name).unwrap_or_default();
    if !value.is_empty() {
        value.push(separator);
    }
    value.push(addition);
    (name.into(), value)
}
