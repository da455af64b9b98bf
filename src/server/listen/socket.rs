use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Account;
use crate::net::Io;

/// A connection's bytes. While the peer does not read, neither does this, so replies do not pile up.
///
/// It does not gather its writes. If it did, `h2` would make a system call for each reply of 256 bytes
/// or more, where replies of up to 1 KiB can share one.
pub(in crate::server) struct Socket {
    pub stream: Box<dyn Io>,
    pub account: Arc<Account>,
    blocked: bool,
}

impl Socket {
    pub(super) fn new(stream: Box<dyn Io>, account: Arc<Account>) -> Self {
        Self { stream, account, blocked: false }
    }

    fn timed<T>(&mut self, cx: &Context, written: Poll<T>) -> Poll<T> {
        if written.is_pending() {
            self.blocked = true;
            self.account.write.start();
        } else if std::mem::take(&mut self.blocked) {
            self.account.write.stop();
            // A read may have been put off.
            cx.waker().wake_by_ref();
        }
        written
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        to: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.blocked || self.account.is_closed() {
            return Poll::Pending;
        }
        ready!(Pin::new(&mut self.stream).poll_read(cx, to))?;
        self.account.note_use();
        self.account.head.trigger();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.timed(cx, written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.stream).poll_flush(cx);
        self.timed(cx, flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let ended = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.timed(cx, ended)
    }
}
