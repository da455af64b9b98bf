//! The `REDIS_*` variables.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::environment::Environment;
use crate::cli::values;
use crate::net::tls::{Authorities, ClientTls};
use crate::store::redis::{DEFAULT_TIMEOUT, Deployment, Endpoint, Kind, Login, RedisConfig, STALL};

/// Where envoyproxy/ratelimit looks for a proxy's sockets when it is given no URL.
const SOCKETS: &str = "/var/run/nutcracker";

pub(super) fn config(env: &Environment) -> Result<Option<RedisConfig>> {
    ensure!(
        !env.switch("REDIS_AWS_IAM_AUTH")?,
        "REDIS_AWS_IAM_AUTH is set, but Weir logs in only with a password"
    );
    let per_second = env.switch("REDIS_PERSECOND")?;
    let Some(main) = deployment(env, "REDIS_", "ratelimit.sock")? else {
        ensure!(!per_second, "REDIS_PERSECOND needs REDIS_URL");
        return Ok(None);
    };
    let per_second = per_second.then(|| {
        deployment(env, "REDIS_PERSECOND_", "ratelimitpersecond.sock")?
            .context("REDIS_PERSECOND needs REDIS_PERSECOND_URL")
    });
    let prefix = env.text("CACHE_KEY_PREFIX").unwrap_or_default() + "weir:";
    Ok(Some(RedisConfig {
        main,
        per_second: per_second.transpose()?,
        prefix,
        timeout: DEFAULT_TIMEOUT,
        stall: STALL,
    }))
}

fn deployment(env: &Environment, prefix: &str, socket: &str) -> Result<Option<Deployment>> {
    let name = |suffix| format!("{prefix}{suffix}");
    let choice = |suffix| env.text(&name(suffix)).map(|text| text.trim().to_lowercase());
    // The proxy may not have made its socket yet.
    let usual = || Path::new(SOCKETS).is_dir().then(|| format!("{SOCKETS}/{socket}"));
    let Some(url) = env.text(&name("URL")).or_else(usual) else { return Ok(None) };
    let login = |text: String| match text.split_once(':') {
        Some((user, password)) => Login {
            user: Some(user.to_owned()).filter(|it| !it.is_empty()),
            password: Some(password.into()),
        },
        None => Login { user: None, password: Some(text) },
    };
    let from_file = env
        .path(&name("AUTH_FILE"))
        .map(|path| values::secret_file(&path).with_context(|| name("AUTH_FILE")))
        .transpose()?;
    let (auth, sentinel_auth) = (
        from_file.or(env.text(&name("AUTH"))).map(login),
        env.text(&name("SENTINEL_AUTH")).map(login),
    );

    let mut items = url.split(',').map(str::trim).filter(|item| !item.is_empty());
    let kind = match choice("TYPE").as_deref() {
        None | Some("single") => Kind::Single,
        Some("cluster") => Kind::Cluster,
        Some("sentinel") => Kind::Sentinel {
            master: items.next().unwrap_or_default().into(),
            login: sentinel_auth.unwrap_or_default(),
        },
        Some(_) => bail!("{} must be SINGLE, SENTINEL or CLUSTER", name("TYPE")),
    };
    // Sentinels and clusters are reached by TCP, whatever it says.
    let socket_type = choice("SOCKET_TYPE").filter(|_| matches!(kind, Kind::Single));
    ensure!(
        matches!(socket_type.as_deref(), None | Some("unix" | "tcp" | "tcp4" | "tcp6")),
        "{} must be tcp or unix",
        name("SOCKET_TYPE")
    );
    let is_path = |item: &str| match socket_type.as_deref() {
        Some("unix") => item.contains('/') || !item.contains(':'),
        None => item.contains('/'),
        Some(_) => false,
    };
    let server = |item: &str| match item.split_once("://") {
        Some(_) => Deployment::parse(&as_our_url(item, auth.is_some())),
        None if is_path(item) => Ok(Deployment::at(Endpoint::Unix(item.into()))),
        None if item.starts_with(':') && !item.starts_with("::") => {
            Endpoint::parse(&format!("localhost{item}"), 0).map(Deployment::at)
        }
        None => Endpoint::parse(item, 6_379).map(Deployment::at),
    };
    let servers = items
        .map(server)
        .collect::<Result<Vec<_>>>()
        .with_context(|| format!("{} is not valid", name("URL")))?;
    let first = servers
        .first()
        .with_context(|| {
            format!("{} must be the master's name and then the sentinels", name("URL"))
        })?
        .clone();
    ensure!(
        servers.len() == 1 || !matches!(kind, Kind::Single),
        "{} lists several servers, so set {}",
        name("URL"),
        name("TYPE")
    );

    let any_name = env.switch("REDIS_TLS_SKIP_HOSTNAME_VERIFICATION")?;
    let tls = (env.switch(&name("TLS"))? || first.tls.is_some()).then(|| ClientTls {
        authorities: Authorities::besides_system(env.path("REDIS_TLS_CACERT")),
        identity: env.key_pair("REDIS_TLS_CLIENT_CERT", "REDIS_TLS_CLIENT_KEY"),
        server_name: None,
        any_name,
    });
    let Login { user, password } = auth.unwrap_or_default();
    Ok(Some(Deployment {
        kind,
        seeds: servers.into_iter().flat_map(|server| server.seeds).collect(),
        login: Login {
            user: user.or(first.login.user),
            password: password.or(first.login.password),
        },
        database: first.database,
        tls,
    }))
}

/// Go's client ignores the parameters that it does not know, and may find the login among the others.
/// When the password comes from elsewhere, a lone word before `@` is the user.
fn as_our_url(url: &str, has_password: bool) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let parameter =
        |name| query.split('&').find_map(|it| it.strip_prefix(name)).unwrap_or_default();
    let (user, password) = match login.split_once(':') {
        Some(both) => both,
        None if login.is_empty() => (parameter("username="), parameter("password=")),
        None if has_password || !parameter("password=").is_empty() => {
            (login, parameter("password="))
        }
        None => ("", login),
    };
    let kept = query.split('&').filter(|it| it.starts_with("db=") || it.starts_with("sentinel_"));
    format!("{scheme}://{user}:{password}@{place}?{}", kept.collect::<Vec<_>>().join("&"))
}
