//! A client that sends any bytes over HTTP/1 or HTTP/2, and a backend that records what it reads.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// In its text, each character stands for one byte, as in Latin-1.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub host: String,
    pub headers: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http10,
    Http11,
    Http2,
}

impl Request {
    pub fn get(target: &str) -> Self {
        let host = "www.example".into();
        Self { method: "GET".into(), target: target.into(), host, headers: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Returns when Envoy has begun to answer, or has hung up.
    pub async fn send(&self, address: &str, protocol: Protocol) {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let request = match protocol {
            Protocol::Http10 => self.http1("1.0"),
            Protocol::Http11 => self.http1("1.1"),
            Protocol::Http2 => self.http2(),
        };
        // Envoy may hang up on a request before it has all been sent.
        let _ = stream.write_all(&request).await;
        let mut head = [0; 9];
        while stream.read_exact(&mut head).await.is_ok() && protocol == Protocol::Http2 {
            let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            let ended = [HEADERS, RST_STREAM, GOAWAY].contains(&head[3]);
            if ended || stream.read_exact(&mut payload).await.is_err() {
                break;
            }
        }
    }

    fn http1(&self, version: &str) -> Vec<u8> {
        let Self { method, target, host, headers } = self;
        let headers = String::from_iter(headers.iter().map(|(k, v)| format!("{k}: {v}\r\n")));
        bytes(&format!("{method} {target} HTTP/{version}\r\nhost: {host}\r\n{headers}\r\n"))
    }

    fn http2(&self) -> Vec<u8> {
        let pseudo = [
            (":method", self.method.as_str()),
            (":scheme", "http"),
            (":authority", &self.host),
            (":path", &self.target),
        ];
        let mut block = Vec::new();
        for (name, value) in
            pseudo.into_iter().chain(self.headers.iter().map(|(k, v)| (&**k, &**v)))
        {
            block.push(0);
            [name.to_ascii_lowercase(), value.into()].iter().for_each(|it| literal(it, &mut block));
        }
        let mut request =
            [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &*frame(SETTINGS, 0, 0, &[])].concat();
        let last = block.len().div_ceil(16_384) - 1;
        for (place, chunk) in block.chunks(16_384).enumerate() {
            let (kind, flags) = if place == 0 { (HEADERS, END_STREAM) } else { (CONTINUATION, 0) };
            request.extend(frame(
                kind,
                flags | if place == last { END_HEADERS } else { 0 },
                1,
                chunk,
            ));
        }
        request
    }
}

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, stream], payload].concat()
}

/// An HPACK string, whose length has a prefix of 7 bits.
fn literal(text: &str, block: &mut Vec<u8>) {
    let text = bytes(text);
    block.push(text.len().min(127) as u8);
    if let Some(rest) = text.len().checked_sub(127) {
        prost::encoding::encode_varint(rest as u64, block);
    }
    block.extend(text);
}

fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|it| u8::try_from(it).unwrap()).collect()
}

/// Answers 200 to anything.
pub struct Backend {
    pub address: String,
    read: Arc<Mutex<Vec<Request>>>,
}

impl Backend {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let backend =
            Self { address: listener.local_addr().unwrap().to_string(), read: Arc::default() };
        let read = backend.read.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(Self::answer(BufReader::new(stream), read.clone()));
            }
        });
        backend
    }

    async fn answer(mut stream: BufReader<TcpStream>, read: Arc<Mutex<Vec<Request>>>) {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let Ok(1..) = stream.read_until(b'\n', &mut head).await else { return };
        }
        let head = String::from_iter(head.into_iter().map(char::from));
        let (line, headers) = head.split_once("\r\n").unwrap();
        let (method, target) = line.rsplit_once(' ').unwrap().0.split_once(' ').unwrap();
        let mut request = Request { method: method.into(), ..Request::get(target) };
        for (name, value) in headers.split("\r\n").filter_map(|line| line.split_once(':')) {
            let value = value.trim_matches([' ', '\t']);
            match name {
                "host" => request.host = value.into(),
                _ => request.headers.push((name.into(), value.into())),
            }
        }
        read.lock().unwrap().push(request);
        let answer = b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
        let _ = stream.write_all(answer).await;
        let _ = stream.read_to_end(&mut Vec::new()).await;
    }

    /// What it has read since the last call.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.read.lock().unwrap())
    }
}
