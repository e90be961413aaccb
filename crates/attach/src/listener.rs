//! Gives the agent to launched programs, and accepts its calls.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, io};

use ascribe_wire::calls::Arena;
use ascribe_wire::{Config, LaunchConfig, Message, Ring};
use rustix::event::epoll;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketFlags, SocketType};

use crate::environment::extended;
use crate::{Channel, Error, devices, library};

/// Connections that stay silent are dropped, oldest first, beyond this many.
const MAX_SILENT: usize = 64;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Where the agents of a launched program and its descendants report.
///
/// Its descriptor becomes readable when an agent has started or has begun to hold an exit.
pub struct Listener {
    launch: LaunchConfig,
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
        let launch = LaunchConfig { config, socket: format!("ascribe-{:x}", random()?), token: random()? };
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        net::bind(&socket, &net::SocketAddrUnix::new_abstract_name(launch.socket.as_bytes())?)?;
        net::listen(&socket, i32::MAX)?;
        let readiness = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        watch(&readiness, &socket)?;
        Ok(Listener { launch, library, socket, silent: VecDeque::new(), readiness })
    }

    /// The variables to set on the launched program. They extend this process's own values.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let mut variables = vec![
            (LaunchConfig::VARIABLE.to_string_lossy().as_ref().into(), self.launch.to_text().into()),
            ("ASCRIBE_TAGS".into(), self.library.clone().into()),
            ("LD_PRELOAD".into(), self.preloaded()),
            // AddressSanitizer otherwise refuses to start behind a preloaded library.
            extended("ASAN_OPTIONS", "verify_asan_link_order=0"),
        ];
        if self.launch.config.devices {
            variables.extend(devices::environment(&self.library));
        }
        variables
    }

    /// The shim must come before an allocator that the user preloads, and calls it.
    fn preloaded(&self) -> OsString {
        let config = &self.launch.config;
        let [shim, agent, loader] = library::for_preloading(&self.library).map(OsString::from);
        let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
        let mut entries: Vec<&OsStr> =
            inherited.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes).collect();
        // Those of an outer recorder would report to this one, which they may not understand.
        entries.retain(|path| !path.is_empty() && !library::is_agent(&path.to_string_lossy()));
        if config.follows_heap() {
            entries.splice(..0, [&*shim, &*agent]);
        } else if config.cpu_timer.is_some()
            || config.calls.is_some()
            || config.devices
            || config.native_interval.is_some()
        {
            entries.push(&agent);
        }
        entries.push(&loader);
        entries.join(":".as_ref())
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
        let hello = self.launch.sign(Message::Hello);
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
        let budget = self.launch.config.calls.as_ref().map_or(0, |calls| calls.budget.max(Arena::SMALLEST_BUDGET));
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
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u128::from_le_bytes(bytes))
}
