//! Where Redis is, and how to log in.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

use crate::net::{Address, tls::ClientTls};

const DEFAULT_PORT: u16 = 6_379;
const SENTINEL_PORT: u16 = 26_379;

/// One Redis deployment. It prints without its passwords, and has no `Debug` that would not.
#[derive(Clone)]
pub(crate) struct Deployment {
    pub kind: Kind,
    /// The server, the sentinels, or some nodes of the cluster.
    pub seeds: Vec<Endpoint>,
    pub login: Login,
    pub database: i64,
    pub tls: Option<ClientTls>,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Single,
    Sentinel { master: String, login: Login },
    Cluster,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Endpoint {
    Tcp(String, u16),
    Unix(PathBuf),
}

#[derive(Clone, Default)]
pub(crate) struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
}

impl Deployment {
    pub fn at(server: Endpoint) -> Self {
        Self {
            kind: Kind::Single,
            seeds: vec![server],
            login: Login::default(),
            database: 0,
            tls: None,
        }
    }

    /// Reads a URL. No message quotes any part that could be a password.
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url
            .trim()
            .split_once("://")
            .context("it must be `memory`, or start with a scheme such as redis://")?;
        let scheme = scheme.to_ascii_lowercase();
        let (transport, form) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let (login, rest) = rest
            .rsplit_once('@')
            .map_or((Login::default(), rest), |(login, rest)| (Login::from_url(login), rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut database, mut sentinel_login) = (None, Login::default());
        for parameter in query.split('&').filter(|it| !it.is_empty()) {
            match parameter.split_once('=') {
                Some(("db", number)) => database = Some(number),
                Some(("sentinel_username", user)) => sentinel_login.user = Some(decode(user)),
                Some(("sentinel_password", password)) => {
                    sentinel_login.password = Some(decode(password))
                }
                _ => bail!("its only parameters are db, sentinel_username and sentinel_password"),
            }
        }
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let seeds = |port| {
            hosts.split(',').map(|host| Endpoint::parse(host, port)).collect::<Result<Vec<_>>>()
        };
        let (kind, seeds, path) = match (transport, form) {
            ("redis", "unix") | ("unix", "") => {
                (Kind::Single, vec![Endpoint::Unix(decode(rest).into())], "")
            }
            ("redis" | "rediss", "") => {
                (Kind::Single, vec![Endpoint::parse(hosts, DEFAULT_PORT)?], path)
            }
            ("redis" | "rediss", "cluster") => (Kind::Cluster, seeds(DEFAULT_PORT)?, path),
            ("redis" | "rediss", "sentinel") => {
                let (master, path) = path.split_once('/').unwrap_or((path, ""));
                ensure!(
                    !master.is_empty(),
                    "name the master after the sentinels, as in redis+sentinel://a:26379,b:26379/mymaster"
                );
                (
                    Kind::Sentinel { master: decode(master), login: sentinel_login },
                    seeds(SENTINEL_PORT)?,
                    path,
                )
            }
            _ => bail!(
                "its scheme must be redis, rediss, either with +sentinel or +cluster, or redis+unix"
            ),
        };
        let database = database
            .or(Some(path).filter(|it| !it.is_empty()))
            .map_or(Some(0), |it| it.parse::<u16>().ok());
        let database = database.context("its database must be a number")?.into();
        ensure!(database == 0 || !matches!(kind, Kind::Cluster), "a cluster has only database 0");
        Ok(Self {
            kind,
            seeds,
            login,
            database,
            tls: (transport == "rediss").then(ClientTls::default),
        })
    }
}

impl Endpoint {
    pub fn parse(text: &str, default_port: u16) -> Result<Self> {
        let (host, port) = match text.trim().rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => {
                (host, port.parse().ok().context("a port must be a number up to 65535")?)
            }
            _ => (text.trim(), default_port),
        };
        let host = host.trim_matches(['[', ']']);
        let plausible =
            |character: char| character.is_ascii_alphanumeric() || "-._:%".contains(character);
        ensure!(
            !host.is_empty() && host.chars().all(plausible),
            "it needs a host name or address; only sentinels and clusters take several"
        );
        Ok(Self::Tcp(host.into(), port))
    }

    pub(super) fn address(&self) -> Address {
        match self {
            Self::Tcp(..) => Address::Tcp(self.to_string()),
            Self::Unix(path) => Address::Unix(path.clone()),
        }
    }
}

impl Login {
    fn from_url(text: &str) -> Self {
        // As for redis-cli, a lone word is a password.
        let (user, password) = text.split_once(':').unwrap_or(("", text));
        let given = |part| Some(decode(part)).filter(|it| !it.is_empty());
        Self { user: given(user), password: given(password) }
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

impl fmt::Display for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (form, master) = match (&self.kind, &self.seeds[..]) {
            (Kind::Single, [Endpoint::Unix(_)]) => ("+unix", String::new()),
            (Kind::Single, _) => ("", String::new()),
            (Kind::Sentinel { master, .. }, _) => ("+sentinel", format!("/{master}")),
            (Kind::Cluster, _) => ("+cluster", String::new()),
        };
        let login = self
            .login
            .password
            .as_ref()
            .map(|_| format!("{}:***@", self.login.user.as_deref().unwrap_or_default()));
        let seeds: Vec<_> = self.seeds.iter().map(Endpoint::to_string).collect();
        write!(
            f,
            "redis{}{form}://{}{}{master}",
            if self.tls.is_some() { "s" } else { "" },
            login.unwrap_or_default(),
            seeds.join(",")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_and_shown_without_passwords() {
        for (url, shown, password, database) in [
            ("REDIS://cache", "redis://cache:6379", None, 0),
            (
                "rediss://ann:p@ss/w%3Ard@[::1]:7000/3",
                "rediss://ann:***@[::1]:7000",
                Some("p@ss/w:rd"),
                3,
            ),
            ("redis://secret@[::1]", "redis://:***@[::1]:6379", Some("secret"), 0),
            (
                "redis+sentinel://a,b:1/main/2?sentinel_password=x",
                "redis+sentinel://a:26379,b:1/main",
                None,
                2,
            ),
            ("rediss+cluster://:x@a:1,b:2", "rediss+cluster://:***@a:1,b:2", Some("x"), 0),
            ("redis+unix:///run/redis.sock?db=1", "redis+unix:///run/redis.sock", None, 1),
        ] {
            let read = Deployment::parse(url).unwrap();
            assert_eq!(
                (read.to_string().as_str(), read.login.password.as_deref(), read.database),
                (shown, password, database)
            );
        }
        for bad in [
            "secret",
            "http://:secret@a",
            "redis://ann:secret",
            "redis://a/secret",
            "redis://a?secret",
            "redis://a,b",
            "redis+sentinel://a",
        ] {
            assert!(
                Deployment::parse(bad).is_err_and(|error| !error.to_string().contains("secret")),
                "{bad}"
            );
        }
    }
}
