//! The keys that are refused most, in bounded memory.

use parking_lot::Mutex;
use serde::Serialize;

use crate::Entry;
use crate::store::Key;
use crate::text::{Escaped, clip};

/// Any key that has more than one in this many refusals is sure to be kept.
const KEPT: usize = 64;

/// Misra and Gries's summary. Its counts are never too high.
#[derive(Default)]
pub(crate) struct RefusedKeys(Mutex<Vec<(Key, RefusedKey)>>);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct RefusedKey {
    pub domain: String,
    pub descriptor: String,
    pub refusals: u64,
}

impl RefusedKeys {
    pub fn record(&self, key: Key, domain: &str, entries: &[Entry]) {
        // A count that is a little low is better than a call that waits.
        let Some(mut kept) = self.0.try_lock() else { return };
        if let Some((_, known)) = kept.iter_mut().find(|(other, _)| *other == key) {
            known.refusals += 1;
        } else if kept.len() < KEPT {
            // The mark keeps a text that was cut from passing for another key.
            let shown = |text| {
                format!("{}{}", Escaped(clip(text)), if clip(text) == text { "" } else { "…" })
            };
            let more = (entries.len() > 8).then(|| "…".into());
            let entries = entries
                .iter()
                .take(8)
                .map(|it| format!("{}={}", shown(it.key), shown(it.value)))
                .chain(more);
            kept.push((
                key,
                RefusedKey {
                    domain: domain.into(),
                    descriptor: entries.collect::<Vec<_>>().join(","),
                    refusals: 1,
                },
            ));
        } else {
            Self::reduce(&mut kept, |count| count - 1);
        }
    }

    /// Halves the counts, so that the list shows what is refused lately.
    pub fn fade(&self) {
        Self::reduce(&mut self.0.lock(), |count| count / 2);
    }

    pub fn most(&self, count: usize) -> Vec<RefusedKey> {
        let mut keys: Vec<_> = self.0.lock().iter().map(|(_, key)| key.clone()).collect();
        keys.sort_by_key(|key| std::cmp::Reverse(key.refusals));
        keys.truncate(count);
        keys
    }

    fn reduce(kept: &mut Vec<(Key, RefusedKey)>, by: fn(u64) -> u64) {
        kept.retain_mut(|(_, key)| {
            key.refusals = by(key.refusals);
            key.refusals > 0
        });
    }
}
