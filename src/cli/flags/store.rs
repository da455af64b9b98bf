//! Where counters live.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::cli::values;
use crate::net::tls::{Authorities, ClientTls, KeyPair};
use crate::store::OnStoreFailure;
use crate::store::redis::{DEFAULT_PREFIX, Deployment, RedisConfig};

#[derive(Args)]
#[command(next_help_heading = "Sharing counters")]
pub(in crate::cli) struct StoreFlags {
    /// memory, redis://, rediss://, redis+sentinel://, redis+cluster:// or redis+unix://
    #[arg(long, value_name = "URL", default_value = "memory", hide_env_values = true)]
    store: String,
    /// What every key in Redis starts with
    #[arg(long, value_name = "TEXT", default_value = DEFAULT_PREFIX)]
    store_prefix: String,
    /// A file that holds Redis's password; or set WEIR_STORE_PASSWORD
    #[arg(long, value_name = "FILE")]
    store_password_file: Option<PathBuf>,
    /// For rediss: trust the authorities in this PEM file, not the system's
    #[arg(long, value_name = "FILE")]
    store_ca: Option<PathBuf>,
    /// For rediss: show this certificate
    #[arg(long, value_name = "FILE", requires = "store_key")]
    store_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "store_cert")]
    store_key: Option<PathBuf>,
    /// What limits answer while Redis does not, unless they say themselves
    #[arg(long, value_name = "ANSWER", default_value = "local", ignore_case = true)]
    pub on_store_failure: OnStoreFailure,
}

impl StoreFlags {
    pub fn config(self) -> Result<Option<RedisConfig>> {
        if self.store.trim().eq_ignore_ascii_case("memory") {
            return Ok(None);
        }
        let mut main = Deployment::parse(&self.store).context("the --store URL is not valid")?;
        let password = self.store_password_file.as_deref().map(values::secret_file).transpose()?;
        main.login.password =
            password.or(values::variable("WEIR_STORE_PASSWORD")).or(main.login.password);
        let tls = ClientTls {
            authorities: Authorities::instead_of_system(self.store_ca),
            identity: KeyPair::of(self.store_cert, self.store_key),
            ..ClientTls::default()
        };
        let tls = tls.if_wanted(main.tls.is_some());
        ensure!(
            tls.is_some() == main.tls.is_some(),
            "certificates for the store need a rediss:// URL"
        );
        main.tls = tls;
        RedisConfig::new(main, &self.store_prefix).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn the_flag_and_the_policy_key_have_the_same_answers() {
        let values =
            OnStoreFailure::value_variants().iter().filter_map(|it| it.to_possible_value());
        let names: serde_json::Value = values.map(|it| it.get_name().to_owned()).collect();
        let schema: serde_json::Value = serde_json::from_str(&crate::policy::schema()).unwrap();
        let key = &schema["$defs"]["limit"]["properties"]["on_store_failure"];
        assert_eq!(key["anyOf"][0]["enum"], names);
    }
}
