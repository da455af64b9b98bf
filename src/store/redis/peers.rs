//! What replicas share besides counters. Each has its script in `lua`.

use std::collections::HashMap;

use redis::{Cmd, FromRedisValue, ToRedisArgs};

use super::script::{EXCHANGE, SECRET, SYNC, Script, TABLE};
use super::{RedisStore, name_of, tag_of};
use crate::store::{Key, Peers, Reply, Secret, Synced, TableEdit, Unavailable, random_bytes};

const OVERRIDES: &str = "overrides";

impl Peers for RedisStore {
    fn read_overrides<'a>(&'a self, known: &'a str) -> Reply<'a, Option<HashMap<String, String>>> {
        Box::pin(async move { self.run(0, &TABLE, &[OVERRIDES.into()], &["read", known]).await })
    }

    fn edit_overrides<'a>(
        &'a self,
        edit: TableEdit,
        rows: &'a [(String, String)],
    ) -> Reply<'a, usize> {
        let verb = match edit {
            TableEdit::Put => "put",
            TableEdit::Restore => "restore",
            TableEdit::Remove => "remove",
        };
        Box::pin(async move {
            let version = u64::from_le_bytes(random_bytes()).to_string();
            let mut arguments = vec![verb, &version];
            rows.iter().for_each(|(field, value)| arguments.extend([field.as_str(), value]));
            self.run(0, &TABLE, &[OVERRIDES.into()], &arguments).await
        })
    }

    fn sync<'a>(
        &'a self,
        controller: Key,
        replica: &'a str,
        report: &'a str,
        leader_state: &'a str,
    ) -> Reply<'a, Synced> {
        let names = ["leader", "decision", "inbox"]
            .map(|part| [&name_of(controller)[..], b":", part.as_bytes()].concat());
        Box::pin(async move {
            let (leads, leader_state, reports) = self
                .run(tag_of(controller), &SYNC, &names, &[replica, report, leader_state])
                .await?;
            Ok(Synced { leads, leader_state, reports })
        })
    }

    fn share_secret(&self, offer: Secret) -> Reply<'_, Secret> {
        Box::pin(async move {
            self.run(0, &SECRET, &["lease-secret".into()], &[&offer.0[..]]).await.map(Secret)
        })
    }

    fn exchange<'a>(
        &'a self,
        replica: u64,
        messages: &'a [(u64, Vec<u8>)],
    ) -> Reply<'a, Vec<Vec<u8>>> {
        let replicas = std::iter::once(replica).chain(messages.iter().map(|(to, _)| *to));
        let inboxes = Vec::from_iter(replicas.map(|it| format!("inbox:{it:016x}").into()));
        let messages = Vec::from_iter(messages.iter().map(|(_, message)| &message[..]));
        Box::pin(async move { self.run(0, &EXCHANGE, &inboxes, &messages).await })
    }
}

impl RedisStore {
    async fn run<T: FromRedisValue>(
        &self,
        tag: u8,
        script: &Script,
        names: &[Vec<u8>],
        arguments: &[impl ToRedisArgs],
    ) -> Result<T, Unavailable> {
        let operands = |mut command: Cmd| {
            names.iter().for_each(|name| _ = command.arg(&self.shared.key(tag, name)[..]));
            arguments.iter().for_each(|argument| _ = command.arg(argument));
            command
        };
        let routes = &self.routes[0];
        routes.run(tag, script, names.len(), operands).await.map_err(|error| {
            routes.with_master(tag, |node| self.shared.note_failure(&node.dialer.endpoint, &error));
            Unavailable(error.to_string())
        })
    }
}
