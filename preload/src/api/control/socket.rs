//! Sockets that stay ours. Runs on the control threads.
//!
//! Where the kernel gives those threads no descriptor table of their own, the host can close a
//! descriptor of ours and get its number for a file of its own. So each use checks it first.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ljprof_core::control::socket_name;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, Backlog, MsgFlags, SockFlag, SockType, UnixAddr};

use crate::sys::{clock, descriptors};

/// How soon we notice that the host has closed a descriptor that we wait on.
const CHECK_MS: u8 = 250;
const NAME_ATTEMPTS: usize = 8;
/// A blocked `accept` would hold the lowest free descriptor, and fail the host's `dup2` onto it.
const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);

/// The listener, if it is in the host's table, where a forked child gets a copy.
#[derive(Default)]
pub struct SharedListener {
    descriptor: AtomicI32,
    /// 0 while there is none.
    inode: AtomicU64,
}

impl SharedListener {
    /// For a forked child, given its parent's.
    pub fn close_copy(&self) {
        let (descriptor, inode) = (self.descriptor.load(SeqCst), self.inode.load(SeqCst));
        if inode != 0 {
            drop(Socket { descriptor, inode });
        }
    }
}

pub struct Socket {
    pub descriptor: RawFd,
    inode: u64,
}

fn socket_inode(descriptor: BorrowedFd) -> Option<u64> {
    let file = nix::sys::stat::fstat(descriptor).ok()?;
    (file.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(file.st_ino)
}

impl Socket {
    fn new(descriptor: OwnedFd) -> io::Result<Self> {
        let descriptor = descriptors::out_of_the_way(descriptor);
        let inode = socket_inode(std::os::fd::AsFd::as_fd(&descriptor));
        // If it is no socket, it is already the host's.
        let descriptor = descriptor.into_raw_fd();
        Ok(Self { descriptor, inode: inode.ok_or(Errno::EBADF)? })
    }

    fn get(&self) -> io::Result<BorrowedFd<'_>> {
        // SAFETY: it is not -1, and is only asked about until it proves to be ours.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.descriptor) };
        let is_ours = socket_inode(descriptor) == Some(self.inode);
        if is_ours { Ok(descriptor) } else { Err(Errno::EBADF.into()) }
    }

    /// Returns when it may be readable, and fails if it is no longer ours.
    fn wait(&self, timeout: PollTimeout) -> io::Result<BorrowedFd<'_>> {
        let _ = poll(&mut [PollFd::new(self.get()?, PollFlags::POLLIN)], timeout);
        self.get()
    }

    /// As it is once the client has ended its half.
    pub fn is_readable(&self) -> bool {
        !self.get().is_ok_and(|it| {
            poll(&mut [PollFd::new(it, PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
        })
    }

    pub fn peer(&self) -> io::Result<socket::UnixCredentials> {
        Ok(socket::getsockopt(&self.get()?, socket::sockopt::PeerCredentials)?)
    }

    /// One message fits the socket's buffer, so this never waits.
    pub fn send(&self, message: &[u8]) {
        if let Ok(descriptor) = self.get() {
            let _ = socket::send(descriptor.as_raw_fd(), message, MsgFlags::MSG_NOSIGNAL);
        }
    }

    /// `patience` is for all of its reads together.
    pub fn reader(&self, patience: Duration) -> impl Read {
        TimedReader { socket: self, deadline: Instant::now() + patience }
    }
}

/// For more than one message. It gives up on a client that reads nothing for a minute.
impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if poll(&mut [PollFd::new(self.get()?, PollFlags::POLLOUT)], 60_000_u16)? == 0 {
            return Err(Errno::ETIMEDOUT.into());
        }
        Ok(socket::send(self.descriptor, bytes, MsgFlags::MSG_NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.get().is_ok() {
            let _ = nix::unistd::close(self.descriptor);
        }
    }
}

struct TimedReader<'a> {
    socket: &'a Socket,
    deadline: Instant,
}

impl Read for TimedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while Instant::now() < self.deadline {
            match nix::unistd::read(self.socket.wait(CHECK_MS.into())?, buffer) {
                Err(Errno::EAGAIN) => {}
                read => return Ok(read?),
            }
        }
        Err(ErrorKind::TimedOut.into())
    }
}

/// Wakes a listener.
pub fn knock(address: &UnixAddr) {
    let socket = socket::socket(AddressFamily::Unix, SockType::Stream, FLAGS, None);
    let _ = socket.and_then(|socket| socket::connect(socket.as_raw_fd(), address));
}

pub struct Listener {
    pub address: UnixAddr,
    socket: Socket,
    is_shared: bool,
}

impl Listener {
    /// `shared` is given if the thread has no descriptor table of its own.
    pub fn bind(shared: Option<&SharedListener>) -> io::Result<Self> {
        let socket =
            Socket::new(socket::socket(AddressFamily::Unix, SockType::Stream, FLAGS, None)?)?;
        if let Some(shared) = shared {
            shared.descriptor.store(socket.descriptor, SeqCst);
            shared.inode.store(socket.inode, SeqCst);
        }
        let plain = socket_name(std::process::id());
        let mut random = fastrand::Rng::with_seed(clock::now() ^ (&raw const plain).addr() as u64);
        let mut name = plain.clone();
        for _ in 0..NAME_ATTEMPTS {
            let address = UnixAddr::new_abstract(name.as_bytes())?;
            match socket::bind(socket.get()?.as_raw_fd(), &address) {
                // Anyone can take a name, and another container's process can have our id.
                Err(Errno::EADDRINUSE) => name = format!("{plain}.{}", random.u64(..)),
                bound => {
                    bound?;
                    socket::listen(&socket.get()?, Backlog::new(64)?)?;
                    return Ok(Self { address, socket, is_shared: shared.is_some() });
                }
            }
        }
        Err(Errno::EADDRINUSE.into())
    }

    /// Waits for a client. `None` once the host has closed the listener.
    pub fn accept(&self) -> Option<io::Result<Socket>> {
        let timeout = if self.is_shared { CHECK_MS.into() } else { PollTimeout::NONE };
        loop {
            let mut ready = [PollFd::new(self.socket.get().ok()?, PollFlags::POLLIN)];
            // Even an `accept` that finds nobody holds a descriptor for a moment.
            if matches!(poll(&mut ready, timeout), Ok(0) | Err(Errno::EINTR)) {
                continue;
            }
            return Some(match socket::accept4(self.socket.get().ok()?.as_raw_fd(), FLAGS) {
                // SAFETY: the descriptor is new, and ours alone.
                Ok(client) => Socket::new(unsafe { OwnedFd::from_raw_fd(client) }),
                Err(error) => Err(error.into()),
            });
        }
    }
}
