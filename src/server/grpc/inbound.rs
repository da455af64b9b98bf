//! The socket as `h2` sees it: read in rounds, and through [`Frames`].

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::frames::{Frames, MAX_PAYLOAD_BYTES};
use super::grants::Grants;
use crate::server::listen::{Held, Socket};
use crate::telemetry::Reason;

/// `h2` reads for as long as there is input before it hands over a call. Stopping it here bounds what
/// it holds, and keeps a backlog of calls that Envoy has given up on below its limit on resets.
const ROUND_BYTES: usize = 32 << 10;
/// A head up to this size is part of what any connection may take.
const FREE_HEAD_BYTES: usize = 64 << 10;

/// What the socket and the connection's loop tell each other, with `h2` between them.
#[derive(Default)]
pub(super) struct Progress {
    read_in_round: AtomicUsize,
    heads: AtomicU64,
}

impl Progress {
    pub fn start_round(&self) {
        self.read_in_round.store(0, Relaxed);
    }

    /// How many calls `h2` has been given.
    pub fn heads(&self) -> u64 {
        self.heads.load(Relaxed)
    }
}

pub(super) struct Inbound {
    socket: Socket,
    progress: Arc<Progress>,
    grants: Arc<Grants>,
    frames: Frames,
    /// These are empty, except around a long head or a frame's header that came in two reads.
    input: BytesMut,
    output: BytesMut,
    held: Option<Held>,
}

impl Inbound {
    pub fn new(socket: Socket, progress: Arc<Progress>, grants: Arc<Grants>) -> Self {
        let (input, output) = (BytesMut::new(), BytesMut::new());
        Self { socket, progress, grants, frames: Frames::default(), input, output, held: None }
    }

    /// Reads into `to`, and leaves there what passes as it is. Says whether the stream goes on.
    fn poll_socket(&mut self, cx: &mut Context, to: &mut ReadBuf) -> Poll<io::Result<bool>> {
        let (start, read) = (to.filled().len(), self.progress.read_in_round.load(Relaxed));
        if read >= ROUND_BYTES {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        ready!(Pin::new(&mut self.socket).poll_read(cx, to))?;
        let new = &to.filled()[start..];
        let length = new.len();
        self.progress.read_in_round.store(read + length, Relaxed);
        let heads = self.frames.heads();
        let passed = if self.input.is_empty() { self.frames.pass(new) } else { 0 };
        if passed < length {
            self.input.extend_from_slice(&new[passed..]);
            to.set_filled(start + passed);
            self.rewrite().map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        }

        let account = &self.socket.account;
        let in_head = self.frames.is_in_head() || !self.input.is_empty();
        if !in_head || self.frames.heads() != heads {
            account.head.stop();
        }
        if in_head {
            account.head.start();
        }
        for stream in std::mem::take(&mut self.frames.resets) {
            account.failures().record(Reason::Cancelled);
            self.grants.note_reset(stream);
        }
        Poll::Ready(Ok(length > 0))
    }

    /// Nothing passes during a long head, and `h2`'s buffer may have room for only a few bytes.
    #[inline(never)]
    fn poll_long_head(&mut self, cx: &mut Context) -> Poll<io::Result<bool>> {
        self.poll_socket(cx, &mut ReadBuf::new(&mut [0; MAX_PAYLOAD_BYTES]))
    }

    #[cold]
    fn rewrite(&mut self) -> Result<(), &'static str> {
        self.frames.rewrite(&mut self.input, &mut self.output)?;
        if self.input.is_empty() {
            self.input = BytesMut::new();
        }
        self.held = None;
        if self.frames.kept_bytes() > FREE_HEAD_BYTES {
            let held = self.socket.account.try_hold(self.frames.kept_bytes());
            self.held = Some(held.ok_or("there is no memory for a head")?);
        }
        Ok(())
    }
}

impl AsyncRead for Inbound {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        to: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let start = to.filled().len();
        while self.output.is_empty() && to.filled().len() == start {
            let goes_on = if self.frames.kept_bytes() == 0 {
                ready!(self.poll_socket(cx, to))?
            } else {
                ready!(self.poll_long_head(cx))?
            };
            if !goes_on {
                break;
            }
        }
        if !self.output.is_empty() {
            let length = self.output.len().min(to.remaining());
            to.put_slice(&self.output.split_to(length));
            if !self.output.is_empty() {
                return Poll::Ready(Ok(()));
            }
            self.output = BytesMut::new();
        }
        self.progress.heads.store(self.frames.heads(), Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Inbound {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
