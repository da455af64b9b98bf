//! Standing in for envoyproxy/ratelimit: its variables, translated into `weir serve`'s configuration.
//!
//! Those that are also flags of `weir serve` are read there. So are all `WEIR_*` variables, which come
//! first.

mod environment;
mod flags;
mod redis;
mod xds;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use self::environment::{Environment, FOREVER};
use super::{serve::Serve, values};
use crate::net::Address;
use crate::net::tls::{Authorities, ServerTls};
use crate::server::{self, Access, Config, NeededPolicy, PolicySource, Ports};

/// Arguments are ignored, as envoyproxy/ratelimit ignores them.
pub(super) fn run() -> Result<ExitCode> {
    let serve = flags::read()?;
    let _logging = serve.logs.start();
    let config = translate(serve, &Environment::new(values::variable))?;
    if config.redis.is_none() {
        tracing::warn!(
            "REDIS_URL is not set, so counters are in memory and each replica counts on its own"
        );
    }
    super::block_on(server::run(config))?;
    Ok(ExitCode::SUCCESS)
}

fn translate(mut serve: Serve, env: &Environment) -> Result<Config> {
    let overlay = serve.xds.xds_overlay.clone();
    if env.switch("DISABLE_STATS")? {
        serve.metrics.disable();
    }
    let mut config = serve.config()?;
    match env.text("BACKEND_TYPE").unwrap_or("redis".into()).to_lowercase().as_str() {
        "redis" => {}
        other => {
            bail!("BACKEND_TYPE is {other}, but Weir keeps counters only in Redis or in memory")
        }
    }
    if let Some(address) = env.unless_ours("WEIR_GRPC", grpc_address(env)?) {
        config.grpc = address;
    }
    if let Some(address) = env.unless_ours("WEIR_HTTP", address(env, "HOST", "PORT", 8_080)?) {
        config.http = address;
    }
    if let Some(address) =
        env.unless_ours("WEIR_ADMIN", address(env, "DEBUG_HOST", "DEBUG_PORT", 6_070)?)
    {
        config.admin = address;
    }
    if let Access::Local = config.access {
        config.access = Access::ReadOnlyPages;
    }
    config.ports = Ports::Shared;
    let age = env.parse("GRPC_MAX_CONNECTION_AGE", environment::duration)?;
    let age = age.unwrap_or(Some(Duration::from_secs(86_400)));
    if let Some(age) = env.unless_ours("WEIR_MAX_CONNECTION_AGE", age) {
        config.max_connection_age = age;
    }
    if let Some(grace) = env.parse("GRPC_MAX_CONNECTION_AGE_GRACE", environment::duration)? {
        config.connection_grace = grace.unwrap_or(FOREVER);
    }
    config.tls = config.tls.or(server_tls(env)?);
    config.redis = config.redis.or(redis::config(env)?);
    let strict = env.switch("HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED")?;
    config.health_needs_policy = if strict { NeededPolicy::NotEmpty } else { NeededPolicy::None };
    config.health_needs_redis = env.switch("REDIS_HEALTH_CHECK_ACTIVE_CONNECTION")?;
    if let PolicySource::Files { .. } = config.policy {
        let forced = env.switch("FORCE_START_WITHOUT_INITIAL_CONFIG")?;
        config.policy =
            match env.text("CONFIG_TYPE").unwrap_or("FILE".into()).to_uppercase().as_str() {
                "FILE" => PolicySource::Files { paths: policy_paths(env)?, required: !forced },
                "GRPC_XDS_SOTW" => PolicySource::Xds(xds::config(env, overlay)?.into()),
                other => bail!("CONFIG_TYPE must be FILE or GRPC_XDS_SOTW, but it is {other}"),
            };
    }
    Ok(config)
}

fn address(env: &Environment, host: &str, port: &str, usual_port: u16) -> Result<Address> {
    let (name, port) = (
        env.text(host).unwrap_or("0.0.0.0".into()),
        env.parse(port, str::parse)?.unwrap_or(usual_port),
    );
    values::host_and_port(&name, port)
        .parse()
        .map_err(anyhow::Error::msg)
        .with_context(|| format!("{host} is not valid"))
}

fn grpc_address(env: &Environment) -> Result<Address> {
    let Some(path) = env.text("GRPC_UDS") else {
        return address(env, "GRPC_HOST", "GRPC_PORT", 8_081);
    };
    // Go writes the name of an abstract socket with `@`.
    Ok(Address::Unix(
        path.strip_prefix('@').map_or(path.clone(), |name| format!("\0{name}")).into(),
    ))
}

fn server_tls(env: &Environment) -> Result<Option<ServerTls>> {
    if !env.switch("GRPC_SERVER_USE_TLS")? {
        return Ok(None);
    }
    let identity = env
        .key_pair("GRPC_SERVER_TLS_CERT", "GRPC_SERVER_TLS_KEY")
        .context("GRPC_SERVER_USE_TLS needs GRPC_SERVER_TLS_CERT and GRPC_SERVER_TLS_KEY")?;
    let (file, name) = (env.path("GRPC_CLIENT_TLS_CACERT"), env.text("GRPC_CLIENT_TLS_SAN"));
    let (client_authorities, client_names) = match (file, name) {
        (Some(file), Some(name)) => (Some(Authorities::FileAndSystem(file)), vec![name]),
        // With no name to demand, the system's authorities would let in anyone who owns a domain.
        (Some(file), None) => (Some(Authorities::File(file)), Vec::new()),
        (None, name) => {
            name.inspect(|_| tracing::warn!(
                "GRPC_CLIENT_TLS_SAN does nothing without GRPC_CLIENT_TLS_CACERT, so any client may connect"
            ));
            (None, Vec::new())
        }
    };
    Ok(Some(ServerTls { identity, client_authorities, client_names }))
}

fn policy_paths(env: &Environment) -> Result<Vec<PathBuf>> {
    let root = env.path("RUNTIME_ROOT").unwrap_or("/srv/runtime_data/current".into());
    let parent =
        root.join(env.text("RUNTIME_SUBDIRECTORY").unwrap_or_default().trim_start_matches('/'));
    let name = env.text("RUNTIME_APPDIRECTORY").unwrap_or("config".into());
    let mut paths = vec![parent.join(name.trim_start_matches('/'))];
    // When it watches the root, envoyproxy/ratelimit also reads siblings such as `config.yaml`.
    if env.parse("RUNTIME_WATCH_ROOT", environment::boolean)?.unwrap_or(true) {
        let is_sibling = |path: &PathBuf| {
            path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(&format!("{name}.")))
        };
        let mut siblings: Vec<_> = Path::read_dir(&parent)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
            .filter(is_sibling)
            .collect();
        siblings.sort();
        paths.retain(|path| path.exists() || siblings.is_empty());
        paths.extend(siblings);
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeSet;

    use clap::Args;

    use super::*;
    use crate::cli::variables;

    /// The variables in the rows of the manual's table that say `treatment`.
    fn documented(treatment: &str) -> BTreeSet<String> {
        let rows = include_str!("../../../docs/migration.md")
            .lines()
            .map(|line| line.split('|').collect::<Vec<_>>());
        let cells = rows
            .filter(|row| row.get(2).is_some_and(|it| it.trim() == treatment))
            .map(|row| row[1]);
        cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(Into::into).collect()
    }

    #[test]
    fn the_manual_lists_exactly_the_variables_that_are_read() {
        let read = RefCell::new(BTreeSet::new());
        for source in ["FILE", "GRPC_XDS_SOTW"] {
            // Everything is switched on, so that every variable is looked at.
            let lookup = |name: &str| {
                read.borrow_mut().insert(name.to_owned());
                let value = match name {
                    "CONFIG_TYPE" => source,
                    "GRPC_SERVER_USE_TLS" | "REDIS_PERSECOND" | "REDIS_TLS" => "true",
                    "CONFIG_GRPC_XDS_SERVER_USE_TLS" => "true",
                    "GRPC_SERVER_TLS_CERT"
                    | "GRPC_SERVER_TLS_KEY"
                    | "REDIS_URL"
                    | "REDIS_PERSECOND_URL" => "/file",
                    _ => return None,
                };
                Some(value.into())
            };
            let serve = flags::read().unwrap();
            translate(serve, &Environment::new(lookup)).unwrap();
        }
        let mut read = read.into_inner();
        read.retain(|name| !name.starts_with("WEIR_"));
        let serve = Serve::augment_args(clap::Command::new("serve"));
        read.extend(serve.get_arguments().filter_map(variables::inherited_name).map(Into::into));
        let listed: BTreeSet<_> = &documented("honoured") | &documented("refused");
        let listed = listed.into_iter().filter(|name| !name.contains('*')).collect();
        assert_eq!(read.symmetric_difference(&listed).collect::<Vec<_>>(), [""; 0]);
        assert!(documented("ignored").is_disjoint(&read) && documented("ignored").len() > 30);
    }
}
