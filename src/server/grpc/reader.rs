use std::task::{Context, Poll};

use bytes::{Buf, Bytes, BytesMut};
use h2::RecvStream;
use tonic::Status;

use crate::proto::FRAME_PREFIX;
use crate::server::{MAX_REQUEST_BYTES, listen::Arriving};

/// Gathers a request's body. One that came in a single frame is not copied.
#[derive(Default)]
pub(super) struct Reader {
    received: Bytes,
    pub arriving: Arriving,
}

impl Reader {
    pub fn poll(&mut self, body: &mut RecvStream, cx: &mut Context) -> Poll<Result<Bytes, Status>> {
        // Each call on `body` takes a lock, so the usual request makes only two.
        let mut ended = false;
        while !ended {
            let Some(chunk) = std::task::ready!(body.poll_data(cx)) else { break };
            let chunk = chunk.map_err(|error| Status::cancelled(error.to_string()))?;
            ended = body.is_end_stream();
            if !ended {
                self.arriving.grow(chunk.len()).map_err(Status::resource_exhausted)?;
                let _ = body.flow_control().release_capacity(chunk.len());
            }
            self.received = if self.received.is_empty() {
                chunk
            } else {
                let mut joined = BytesMut::from(std::mem::take(&mut self.received));
                joined.extend_from_slice(&chunk);
                joined.freeze()
            };
            self.declared_length()?;
        }
        if self.declared_length()?.map(|length| length + FRAME_PREFIX) != Some(self.received.len())
        {
            return Poll::Ready(Err(Status::invalid_argument(
                "the request ends before its message does",
            )));
        }
        self.received.advance(FRAME_PREFIX);
        Poll::Ready(Ok(std::mem::take(&mut self.received)))
    }

    /// The length in the message's prefix, once that has arrived.
    fn declared_length(&self) -> Result<Option<usize>, Status> {
        let Some(([compressed, length @ ..], message)) =
            self.received.split_first_chunk::<FRAME_PREFIX>()
        else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*length) as usize;
        if *compressed != 0 {
            Err(Status::unimplemented("compressed requests are not supported"))
        } else if length > MAX_REQUEST_BYTES {
            Err(Status::resource_exhausted(format!(
                "the request is larger than {MAX_REQUEST_BYTES} bytes"
            )))
        } else if message.len() > length {
            Err(Status::invalid_argument("the request has more than one message"))
        } else {
            Ok(Some(length))
        }
    }
}
