//! What replicas share besides counters. The store only carries these texts.

use std::collections::HashMap;

use redis::{Cmd, FromRedisValue, RedisResult};

use super::script::{SYNC, Script, TABLE};
use super::{RedisStore, name_of, tag_of};
use crate::store::{Key, random_bytes};

/// What a replica learns when it meets the others; see `lua/sync.lua`.
pub(crate) struct Meeting {
    pub leads: bool,
    pub decision: String,
    pub news: Vec<String>,
}

/// A change to a table; see `lua/table.lua`.
#[derive(Clone, Copy)]
pub(crate) enum TableEdit {
    Put,
    Restore,
    Remove,
}

impl RedisStore {
    pub async fn meet(
        &self,
        subject: Key,
        replica: &str,
        news: &str,
        decision: &str,
    ) -> RedisResult<Meeting> {
        let names = ["leader", "decision", "inbox"]
            .map(|part| [&name_of(subject)[..], b":", part.as_bytes()].concat());
        let (leads, decision, news) =
            self.run(tag_of(subject), &SYNC, &names, &[replica, news, decision]).await?;
        Ok(Meeting { leads, decision, news })
    }

    /// A table's rows and its `version` among them, unless that is `known`. A table that is gone has none.
    pub async fn read_table(
        &self,
        name: &str,
        known: &str,
    ) -> RedisResult<Option<HashMap<String, String>>> {
        self.run(0, &TABLE, &[name.into()], &["read", known]).await
    }

    /// Returns how many rows changed.
    pub async fn edit_table(
        &self,
        name: &str,
        edit: TableEdit,
        rows: &[(String, String)],
    ) -> RedisResult<usize> {
        let (verb, version) = (
            ["put", "restore", "remove"][edit as usize],
            u64::from_le_bytes(random_bytes()).to_string(),
        );
        let rows = rows.iter().flat_map(|(field, value)| [field.as_str(), value]);
        self.run(
            0,
            &TABLE,
            &[name.into()],
            &[verb, &version].into_iter().chain(rows).collect::<Vec<_>>(),
        )
        .await
    }

    async fn run<T: FromRedisValue>(
        &self,
        tag: u8,
        script: &Script,
        names: &[Vec<u8>],
        arguments: &[&str],
    ) -> RedisResult<T> {
        let operands = |mut command: Cmd| {
            names.iter().for_each(|name| _ = command.arg(&self.shared.key(tag, name)[..]));
            command.arg(arguments);
            command
        };
        let routes = &self.routes[0];
        routes.run(tag, script, names.len(), operands).await.inspect_err(|error| {
            routes.with_master(tag, |node| self.shared.note_failure(&node.dialer.endpoint, error));
        })
    }
}
