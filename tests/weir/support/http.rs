//! A bare HTTP/1.1 client, which can send what libraries refuse to.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Response {
    /// The value of a header that comes at most once.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut found = self.headers.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        let first = found.next().map(|(_, value)| value.as_str());
        assert_eq!(found.next(), None, "{name} is repeated");
        first
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

pub async fn get(address: &str, path: &str, headers: &[(&str, &[u8])]) -> Response {
    send(address, &format!("GET {path}"), headers, b"").await
}

pub async fn post(address: &str, path: &str, body: &str) -> Response {
    send(address, &format!("POST {path}"), &[], body.as_bytes()).await
}

pub async fn send(address: &str, line: &str, headers: &[(&str, &[u8])], body: &[u8]) -> Response {
    let length = body.len().to_string();
    let usual = [
        ("host", address.as_bytes()),
        ("content-length", length.as_bytes()),
        ("connection", b"close"),
    ];
    let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
    let mut request = format!("{line} HTTP/1.1\r\n").into_bytes();
    for (name, value) in usual.chain(headers) {
        request.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
    }
    request.extend([b"\r\n", body].concat());

    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(&request).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    let headers = head.lines().skip(1).map(|line| line.split_once(": ").unwrap());
    Response {
        status: head[9..12].parse().unwrap(),
        headers: headers.map(|(name, value)| (name.into(), value.into())).collect(),
        body: body.into(),
    }
}
