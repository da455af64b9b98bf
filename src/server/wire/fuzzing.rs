//! What the fuzz targets need of the wire formats.

use bytes::Bytes;
use prost::Message;

use super::{Reply, ReplyOptions, Request};
use crate::proto::Parsers;
use crate::store::{Identity, Secret};
use crate::{Call, Engine};

impl Parsers {
    /// A protobuf request, decoded and encoded again.
    pub fn protobuf(message: &[u8]) -> Option<Vec<u8>> {
        Some(Request::from_protobuf(Bytes::copy_from_slice(message)).ok()?.encode_to_vec())
    }

    /// A JSON request, as protobuf.
    pub fn json(body: &[u8]) -> Option<Vec<u8>> {
        Some(Request::from_json(body).ok()?.encode_to_vec())
    }

    /// The number of a valid request's descriptors, and its reply.
    pub fn answer(message: &[u8], engine: &Engine) -> Option<(usize, Vec<u8>)> {
        let request = Request::from_protobuf(Bytes::copy_from_slice(message)).ok()?;
        let mut call = Call::new("");
        request.describe(&mut call).ok()?;
        let options =
            ReplyOptions { per_unit_headers: true, dynamic_metadata: true, ..<_>::default() };
        let reply = Reply::new(&request, &engine.decide(&call).ok()?, &options);
        Some((request.descriptors.len(), reply.message.encode_to_vec()))
    }

    /// The checksum that ends a lease.
    pub fn lease_checksum(body: &[u8], secret: [u8; 16]) -> [u8; 16] {
        let mut identity = Identity::default();
        identity.push_shared(body);
        identity.hash(&Secret(secret)).to_bytes()
    }
}
