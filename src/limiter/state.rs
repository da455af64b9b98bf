//! Counters and overrides as a stream of bytes, for `--state`.
//!
//! Version 1 is `WEIRSTAT`, the version as four little-endian bytes, postcard records, and the CRC-32
//! of all before it. The records are a header, then lists of counters up to an empty one.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::Limiter;
use crate::engine::Override;
use crate::store::{MemoryStore, SavedCounter, Secret, Store};
use crate::time::UnixTime;

const MAGIC: &[u8; 8] = b"WEIRSTAT";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    /// Counters' keys and leases mean nothing without it.
    secret: [u8; 16],
    saved_at: UnixTime,
    /// Each in the JSON of the admin API.
    overrides: Vec<String>,
}

/// Why a saved state cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum BadState {
    #[error("it is not a Weir state file")]
    Foreign,
    #[error("it has format version {0}, and this Weir reads version {VERSION}")]
    Newer(u32),
    #[error("it is damaged")]
    Damaged,
}

impl<S: Store> Limiter<S> {
    /// Writes the counters, leases and overrides. Calls go on meanwhile.
    pub fn save(&self, mut to: impl Write) -> io::Result<()> {
        let mut checksum = crc32fast::Hasher::new();
        let mut write = |bytes: &[u8]| {
            checksum.update(bytes);
            to.write_all(bytes)
        };
        let saved_at = self.core.now();
        let overrides = self
            .core
            .overrides
            .take_unsaved(saved_at)
            .iter()
            .map(serde_json::to_string)
            .collect::<Result<_, _>>()?;
        write(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        write(&encode(&Header { secret: self.core.secret.0, saved_at, overrides })?)?;
        let shards = self.store.memory().into_iter().flat_map(|memory| memory.save(saved_at));
        for counters in shards.filter(|it| !it.is_empty()) {
            write(&encode(&counters)?)?;
            // On a single core, calls should not wait out this thread's whole time slice.
            std::thread::yield_now();
        }
        write(&encode(&Vec::<SavedCounter>::new())?)?;
        to.write_all(&checksum.finalize().to_le_bytes())
    }

    /// Loads what [`save`](Self::save) wrote into a limiter that has decided nothing yet.
    pub fn restore(mut self, saved: &[u8]) -> Result<Self, BadState> {
        let (version, _) = saved
            .strip_prefix(MAGIC)
            .ok_or(BadState::Foreign)?
            .split_first_chunk()
            .ok_or(BadState::Damaged)?;
        match u32::from_le_bytes(*version) {
            VERSION => self.restore_records(saved).map(|()| self).ok_or(BadState::Damaged),
            0 => Err(BadState::Damaged),
            newer => Err(BadState::Newer(newer)),
        }
    }

    /// Whether saving now would save anything new.
    pub(crate) fn unsaved(&self) -> bool {
        self.core.overrides.unsaved() || self.store.memory().is_some_and(MemoryStore::changed)
    }

    fn restore_records(&mut self, saved: &[u8]) -> Option<()> {
        let (checked, checksum) = saved.split_last_chunk()?;
        (crc32fast::hash(checked) == u32::from_le_bytes(*checksum)).then_some(())?;
        let (header, mut rest): (Header, _) =
            postcard::take_from_bytes(checked.get(MAGIC.len() + 4..)?).ok()?;
        // If the wall clock was set back meanwhile, no time has passed. Nobody is locked out for it.
        let saved_at = header.saved_at.min(self.core.now());
        self.core.secret = Secret(header.secret);
        self.core.signer.checksum_secret = self.core.secret;
        let overrides =
            header.overrides.iter().map(|json| serde_json::from_str::<Override>(json).ok());
        self.core.replace_overrides(overrides.collect::<Option<_>>()?);
        loop {
            let counters: Vec<SavedCounter>;
            (counters, rest) = postcard::take_from_bytes(rest).ok()?;
            if counters.is_empty() {
                return rest.is_empty().then_some(());
            }
            counters
                .into_iter()
                .try_for_each(|counter| self.store.memory()?.restore(counter, saved_at))?;
        }
    }
}

fn encode(record: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_vec(record).map_err(io::Error::other)
}
