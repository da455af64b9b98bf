//! Which keys belong where.

/// The keys as a JSON Schema, for editors.
pub(crate) const SCHEMA: &str = include_str!("schema.json");

/// A kind of map in a policy.
pub(in crate::policy) struct Place {
    pub name: &'static str,
    pub keys: &'static [&'static str],
}

pub(in crate::policy) const DOCUMENT: Place =
    Place { name: "a policy", keys: &["domain", "descriptors", "controllers", "name"] };

pub(in crate::policy) const RULE: Place = Place {
    name: "a descriptor",
    keys: &[
        "key",
        "value",
        "cidr",
        "prefix",
        "fold",
        "rate_limit",
        "rate_limits",
        "descriptors",
        "shadow_mode",
        "quota_mode",
        "share_threshold",
        "metadata",
        "detailed_metric",
        "value_to_metric",
    ],
};

/// The keys of envoyproxy/ratelimit come first.
pub(in crate::policy) const LIMIT: Place = Place {
    name: "a rate limit",
    keys: &[
        "requests_per_unit",
        "unit",
        "unlimited",
        "name",
        "replaces",
        "algorithm",
        "limit",
        "window",
        "charge",
        "align",
        "time_zone",
        "slices",
        "burst",
        "queue",
        "wait",
        "lease",
        "max_wait",
        "controller",
        "on_store_failure",
    ],
};

/// The keys that make a limit other than plain.
pub(in crate::policy) const OUR_LIMIT_KEYS: &[&str] = LIMIT.keys.split_at(5).1;

pub(in crate::policy) const CONTROLLER: Place = Place {
    name: "a controller",
    keys: &["name", "signal", "target", "min_rate", "max_rate", "law", "step", "interval"],
};

pub(in crate::policy) const PREFIX: Place = Place { name: "`prefix`", keys: &["v4", "v6"] };

pub(in crate::policy) const REPLACED: Place =
    Place { name: "an item of `replaces`", keys: &["name"] };

pub(in crate::policy) const OVERLAY: Place =
    Place { name: "an overlay", keys: &["domain", "controllers", "rules"] };

pub(in crate::policy) const OVERLAY_RULE: Place =
    Place { name: "an overlay's rule", keys: &["match", "rate_limit", "prefix", "fold"] };

pub(in crate::policy) const PLACES: [&Place; 5] = [&DOCUMENT, &RULE, &LIMIT, &CONTROLLER, &PREFIX];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_schema_has_exactly_these_keys() {
        let schema: serde_json::Value = serde_json::from_str(SCHEMA).unwrap();
        let pointers =
            ["", "/$defs/descriptor", "/$defs/limit", "/$defs/controller", "/$defs/prefix"];
        for (place, pointer) in PLACES.iter().zip(pointers) {
            let listed = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap();
            let listed: BTreeSet<_> = listed.keys().map(String::as_str).collect();
            assert_eq!(listed, place.keys.iter().copied().collect(), "{}", place.name);
        }
    }
}
