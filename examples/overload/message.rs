//! As much HTTP/1.1 as Envoy needs. With a full library, a debug build could not keep up.

use anyhow::{Result, ensure};
use tokio::{io::AsyncReadExt, net::TcpStream};

/// Reads one message, and returns its second word: a request's path, or a response's status.
pub async fn read(stream: &mut TcpStream) -> Result<String> {
    let mut bytes = Vec::with_capacity(1_024);
    loop {
        ensure!(stream.read_buf(&mut bytes).await? > 0, "the connection has closed");
        let Some((head, body)) = str::from_utf8(&bytes)?.split_once("\r\n\r\n") else { continue };
        let length = head.split_once("content-length: ").and_then(|(_, it)| it.lines().next());
        if body.len() >= length.unwrap_or("0").parse()? {
            return Ok(head.split(' ').nth(1).unwrap_or_default().into());
        }
    }
}
