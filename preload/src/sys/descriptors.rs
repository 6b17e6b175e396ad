//! Keeps our descriptors from the host, which may close or reuse any number.

use std::cell::Cell;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::socket::{
    self, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType,
    UnixAddr,
};

thread_local! {
    static HAS_OWN_TABLE: Cell<bool> = const { Cell::new(false) };
}

/// For our own threads.
pub fn has_own_table() -> bool {
    HAS_OWN_TABLE.get()
}

/// Gives this thread an empty table of descriptors, where the kernel can. The host then cannot
/// close, reuse or inherit those that the thread opens.
pub fn leave_host_table() -> bool {
    // SAFETY: with this flag, only the thread's new copy of the table loses its descriptors.
    let result =
        unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
    HAS_OWN_TABLE.set(result == 0);
    result == 0
}

/// Moves a descriptor to a high number. Hosts get the lowest free one, so they rarely come to it.
pub fn out_of_the_way(descriptor: OwnedFd) -> OwnedFd {
    const HIGH: i32 = 900;
    // SAFETY: the descriptor is open.
    match unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_DUPFD_CLOEXEC, HIGH) } {
        -1 => descriptor,
        // SAFETY: the copy is ours alone.
        high => unsafe { OwnedFd::from_raw_fd(high) },
    }
}

/// Takes descriptors into its maker's table from a thread that has another.
pub struct Transfer(OwnedFd);

fn datagram_socket() -> io::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    Ok(socket::socket(AddressFamily::Unix, SockType::Datagram, flags, None)?)
}

impl Transfer {
    pub fn open() -> io::Result<(Self, UnixAddr)> {
        let socket = out_of_the_way(datagram_socket()?);
        // The kernel picks a name.
        socket::bind(socket.as_raw_fd(), &UnixAddr::new_unnamed())?;
        let address = socket::getsockname(socket.as_raw_fd())?;
        Ok((Self(socket), address))
    }

    pub fn send(descriptor: BorrowedFd, to: &UnixAddr) -> io::Result<()> {
        let descriptors = [descriptor.as_raw_fd()];
        let (data, rights) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(&descriptors)]);
        socket::sendmsg(
            datagram_socket()?.as_raw_fd(),
            &data,
            &rights,
            MsgFlags::empty(),
            Some(to),
        )?;
        Ok(())
    }

    /// What has been sent so far. Anyone can send, so each must be checked.
    pub fn received(&self) -> impl Iterator<Item = OwnedFd> {
        let receive = || {
            let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
            let (mut data, flags) = ([IoSliceMut::new(&mut byte)], MsgFlags::MSG_CMSG_CLOEXEC);
            let message =
                socket::recvmsg::<()>(self.0.as_raw_fd(), &mut data, Some(&mut space), flags);
            let rights = message.as_ref().ok()?.cmsgs().ok()?.flat_map(|message| match message {
                ControlMessageOwned::ScmRights(descriptors) => descriptors,
                _ => Vec::new(),
            });
            // SAFETY: each is new, and ours alone.
            Some(
                rights
                    .map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) })
                    .collect::<Vec<_>>(),
            )
        };
        std::iter::from_fn(receive).take(64).flatten().map(out_of_the_way)
    }
}
