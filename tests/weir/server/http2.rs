//! A bare HTTP/2 client, which can do what libraries refuse to. Like Envoy, it has no `user-agent`.

use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use weir::proto::rate_limit_response::Code;
use weir::proto::{RateLimitRequest, RateLimitResponse, SHOULD_RATE_LIMIT};

use crate::support::weir::{Weir, request};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const CONTINUATION: u8 = 9;
const FRAME_BYTES: usize = 16 << 10;

pub struct Http2 {
    socket: TcpStream,
    /// What [`flush`](Self::flush) will send.
    pub queued: Vec<u8>,
    next_stream: u32,
}

pub fn framed(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

/// A header as HPACK has it. An `indexed` one enters the table of recent headers.
pub fn field(name: &str, value: &str, indexed: bool) -> Vec<u8> {
    let mut field = vec![u8::from(indexed) << 6];
    for text in [name, value] {
        field.push(text.len().min(127) as u8);
        if let Some(more) = text.len().checked_sub(127) {
            prost::encoding::encode_varint(more as u64, &mut field);
        }
        field.extend(text.as_bytes());
    }
    field
}

impl Http2 {
    /// Replies get `window` bytes each before they must wait.
    pub async fn connect(weir: &Weir, window: u32) -> Self {
        let socket = TcpStream::connect(&weir.grpc).await.unwrap();
        let queued = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
        let mut client = Self { socket, queued, next_stream: 1 };
        client.frame(SETTINGS, 0, 0, &[&[0, 4][..], &window.to_be_bytes()].concat());
        client.flush().await;
        client.socket.readable().await.unwrap();
        client.frame(SETTINGS, 1, 0, &[]);
        client
    }

    fn frame(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let length = (payload.len() as u32).to_be_bytes();
        self.queued.extend([&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat());
    }

    /// Queues a head with these further fields, and returns its stream.
    pub fn head(&mut self, path: &str, fields: &[u8]) -> u32 {
        let content_type = field("content-type", "application/grpc", false);
        let block = [b"\x83\x86", &field(":path", path, false)[..], &content_type, fields].concat();
        let (stream, last) = (self.next_stream, (block.len() - 1) / FRAME_BYTES);
        for (index, payload) in block.chunks(FRAME_BYTES).enumerate() {
            let kind = if index == 0 { HEADERS } else { CONTINUATION };
            self.frame(kind, u8::from(index == last) << 2, stream, payload);
        }
        self.next_stream += 2;
        stream
    }

    pub fn data(&mut self, stream: u32, body: &[u8], ends: bool) {
        body.chunks(FRAME_BYTES).for_each(|payload| self.frame(DATA, 0, stream, payload));
        if ends {
            self.frame(DATA, 1, stream, &[]);
        }
    }

    pub fn call(&mut self, request: &RateLimitRequest, fields: &[u8]) -> u32 {
        let stream = self.head(SHOULD_RATE_LIMIT, fields);
        self.data(stream, &framed(&request.encode_to_vec()), true);
        stream
    }

    pub fn reset(&mut self, stream: u32) {
        self.frame(RST_STREAM, 0, stream, &2u32.to_be_bytes());
    }

    /// The server may have closed the connection, which a read then shows.
    pub async fn flush(&mut self) {
        let _ = self.socket.write_all(&std::mem::take(&mut self.queued)).await;
    }

    async fn read(&mut self) -> Option<(u8, u32, Vec<u8>)> {
        let mut header = [0; 9];
        self.socket.read_exact(&mut header).await.ok()?;
        let [high, middle, low, kind, flags, stream @ ..] = header;
        let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
        self.socket.read_exact(&mut payload).await.ok()?;
        // Headers that end a stream are as good as a reset, once any answer has come.
        let kind = if kind == HEADERS && flags & 1 == 1 { RST_STREAM } else { kind };
        (kind != GOAWAY).then_some((kind, u32::from_be_bytes(stream), payload))
    }

    /// The answer to a call, or none if it fails.
    pub async fn answer(&mut self, stream: u32) -> Option<Code> {
        self.flush().await;
        loop {
            match self.read().await? {
                (_, other, _) if other != stream => {}
                (DATA, _, body) => {
                    return Some(RateLimitResponse::decode(&body[5..]).unwrap().overall_code());
                }
                (RST_STREAM, ..) => return None,
                _ => {}
            }
        }
    }

    pub async fn ask(&mut self, descriptors: &str, fields: &[u8]) -> Option<Code> {
        let stream = self.call(&request(descriptors), fields);
        self.answer(stream).await
    }

    /// Waits until the server has read what was sent, or ends the connection.
    pub async fn ping(&mut self) {
        self.frame(PING, 0, 0, &[0; 8]);
        self.flush().await;
        while self.read().await.is_some_and(|(kind, ..)| kind != PING) {}
    }

    /// Waits until the server ends the connection, or says that it will.
    pub async fn ends(&mut self) {
        self.flush().await;
        let rest = async { while self.read().await.is_some() {} };
        tokio::time::timeout(super::PATIENCE, rest).await.expect("it stays open");
    }
}
