use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes, BytesMut};
use h2::RecvStream;

use crate::proto::FRAME_PREFIX;
use crate::server::listen::{Account, Held};
use crate::server::{MAX_REQUEST_BYTES, wire::BadRequest};

/// Gathers a request's body. One that came in a single frame is not copied.
#[derive(Default)]
pub(super) struct Reader {
    received: Bytes,
    /// The length of the body, once the message's prefix has arrived.
    expected: Option<usize>,
    held: Option<Held>,
}

impl Reader {
    pub fn poll(
        &mut self,
        body: &mut RecvStream,
        account: &Arc<Account>,
        cx: &mut Context,
    ) -> Poll<Result<Bytes, BadRequest>> {
        // Each call on `body` takes a lock, so the usual request makes only two.
        while let Some(chunk) = std::task::ready!(body.poll_data(cx)) {
            let chunk = chunk.map_err(|_| BadRequest::Cancelled)?;
            let length = chunk.len();
            self.push(chunk)?;
            if body.is_end_stream() {
                break;
            }
            if let (Some(expected), None) = (self.expected, &self.held) {
                self.held = Some(account.try_hold(expected).ok_or(BadRequest::NoMemory)?);
            }
            let _ = body.flow_control().release_capacity(length);
        }
        Poll::Ready(self.finish())
    }

    pub fn push(&mut self, chunk: Bytes) -> Result<(), BadRequest> {
        self.received = if self.received.is_empty() {
            chunk
        } else {
            let mut joined = BytesMut::from(std::mem::take(&mut self.received));
            joined.reserve(self.expected.map_or(0, |it| it.saturating_sub(joined.len())));
            joined.extend_from_slice(&chunk);
            joined.freeze()
        };
        let Some(([compressed, length @ ..], message)) =
            self.received.split_first_chunk::<FRAME_PREFIX>()
        else {
            return Ok(());
        };
        let length = u32::from_be_bytes(*length) as usize;
        if *compressed != 0 {
            Err(BadRequest::Compressed)
        } else if length > MAX_REQUEST_BYTES {
            Err(BadRequest::TooLarge)
        } else if message.len() > length {
            Err(BadRequest::Body("the request has more than one message"))
        } else {
            self.expected = Some(FRAME_PREFIX + length);
            Ok(())
        }
    }

    pub fn finish(&mut self) -> Result<Bytes, BadRequest> {
        if self.expected != Some(self.received.len()) {
            return Err(BadRequest::Body("the request ends before its message does"));
        }
        self.received.advance(FRAME_PREFIX);
        Ok(std::mem::take(&mut self.received))
    }
}
