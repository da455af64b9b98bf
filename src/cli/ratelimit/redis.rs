//! The `REDIS_*` variables.

use anyhow::{Context, Result, bail, ensure};

use super::environment::Environment;
use crate::cli::{flags::checked_prefix, values};
use crate::net::tls::ClientTls;
use crate::store::redis::{Deployment, Endpoint, Kind, Login, RedisConfig, RedisTls};

pub(super) fn config(env: &Environment) -> Result<Option<RedisConfig>> {
    ensure!(
        !env.switch("REDIS_AWS_IAM_AUTH")?,
        "REDIS_AWS_IAM_AUTH is set, but Weir logs in only with a password"
    );
    let per_second = env.switch("REDIS_PERSECOND")?;
    let Some(main) = deployment(env, "REDIS_")? else {
        ensure!(!per_second, "REDIS_PERSECOND needs REDIS_URL");
        return Ok(None);
    };
    let per_second = per_second.then(|| {
        deployment(env, "REDIS_PERSECOND_")?.context("REDIS_PERSECOND needs REDIS_PERSECOND_URL")
    });
    let prefix = checked_prefix(env.text("CACHE_KEY_PREFIX").unwrap_or_default() + "weir:")
        .context("CACHE_KEY_PREFIX is not valid")?;
    Ok(Some(RedisConfig { main, per_second: per_second.transpose()?, prefix }))
}

fn deployment(env: &Environment, prefix: &str) -> Result<Option<Deployment>> {
    let name = |suffix| format!("{prefix}{suffix}");
    let choice = |suffix| env.text(&name(suffix)).map(|text| text.trim().to_lowercase());
    let Some(url) = env.text(&name("URL")) else { return Ok(None) };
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

    let mut items = url.split(',').map(str::trim);
    let kind = match choice("TYPE").as_deref() {
        None | Some("single") => Kind::Single,
        Some("cluster") => Kind::Cluster,
        Some("sentinel") => Kind::Sentinel {
            master: items.next().unwrap_or_default().into(),
            login: sentinel_auth.unwrap_or_default(),
        },
        Some(_) => bail!("{} must be SINGLE, SENTINEL or CLUSTER", name("TYPE")),
    };
    let socket_type = choice("SOCKET_TYPE");
    ensure!(
        matches!(socket_type.as_deref(), None | Some("unix" | "tcp" | "tcp4" | "tcp6")),
        "{} must be tcp or unix",
        name("SOCKET_TYPE")
    );
    let server = |item: &str| match item.split_once("://") {
        Some(_) => Deployment::parse(item),
        None if item.contains('/') && matches!(socket_type.as_deref(), None | Some("unix")) => {
            Ok(Deployment::at(Endpoint::Unix(item.into())))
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

    let files = ClientTls {
        ca: env.path("REDIS_TLS_CACERT"),
        identity: env.key_pair("REDIS_TLS_CLIENT_CERT", "REDIS_TLS_CLIENT_KEY")?,
        server_name: None,
    };
    let tls =
        RedisTls { files, any_host_name: env.switch("REDIS_TLS_SKIP_HOSTNAME_VERIFICATION")? };
    Ok(Some(Deployment {
        kind,
        seeds: servers.into_iter().flat_map(|server| server.seeds).collect(),
        login: auth.unwrap_or(first.login),
        database: first.database,
        tls: (env.switch(&name("TLS"))? || first.tls.is_some()).then_some(tls),
    }))
}
