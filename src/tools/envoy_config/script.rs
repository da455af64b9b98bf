//! The Lua scripts. The main one gives each value one spelling before Envoy sends it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use super::descriptors::Descriptor;
use super::routes::{self, Choice, Route};
use super::{Source, addresses, indent};
use crate::policy::Rule;

/// Each defines the function that it is named after, and calls only those before it.
const PARTS: [(&str, &str); 12] = [
    ("size", include_str!("lua/size.lua")),
    ("remove", include_str!("lua/remove.lua")),
    ("decode", include_str!("lua/decode.lua")),
    ("digits", include_str!("lua/digits.lua")),
    ("shortest", include_str!("lua/shortest.lua")),
    ("header", include_str!("lua/header.lua")),
    ("authorization", include_str!("lua/authorization.lua")),
    ("path", include_str!("lua/path.lua")),
    ("route", include_str!("lua/route.lua")),
    ("host", include_str!("lua/host.lua")),
    ("method", include_str!("lua/method.lua")),
    ("address", include_str!("lua/address.lua")),
];
/// With either header, a client could skip its delay.
const DELAY_HEADERS: [&str; 2] =
    ["x-envoy-fault-delay-request", "x-envoy-fault-delay-request-percentage"];
/// A call above 4 MiB fails, and percent-encoding can triple a path.
const MOST_CLIENT_BYTES: usize = 1 << 20;
/// Envoy's default for all of a request's headers.
const USUAL_HEADER_BYTES: usize = 60 << 10;

/// What the script needs to know besides the policy's keys.
pub(super) struct Settings {
    pub trusted_hops: u32,
    /// Envoy is to make requests wait.
    pub delays: bool,
    /// How long Weir may hold a reply whose lease is already running.
    pub hold_with_lease: Option<Duration>,
}

pub(super) fn script(
    descriptors: &[Descriptor],
    routes: &[Route],
    rules: &[&Rule],
    settings: &Settings,
) -> Result<String> {
    let entries = || descriptors.iter().flatten();
    // Each gives the reason to reject the request, or nothing.
    let mut steps = Vec::new();
    let choices = routes::choices(routes, rules);
    let most_bytes = MOST_CLIENT_BYTES / most_unbounded(descriptors, &choices).max(1);
    if most_bytes < USUAL_HEADER_BYTES {
        let names = BTreeSet::from_iter(entries().filter_map(|(_, source)| source.header_name()));
        steps.push(format!("size(request, {most_bytes}, {})", table(names.into_iter().map(text))));
    }
    for (key, source) in entries() {
        let step = step(key, source, rules, settings.trusted_hops)?;
        steps.extend(step.filter(|step| !steps.contains(step)));
    }
    for choice in choices.iter().filter(|_| reads_routes(descriptors)) {
        let route = |(prefix, routes): &(&str, Vec<&Route>)| {
            let constants = table(routes.iter().map(|Route { key, value, .. }| {
                format!("[{}] = {}", text(&Source::Routed(value.clone()).field(key)), text(value))
            }));
            format!("  {{prefix = {}, constants = {constants}}},\n", text(prefix))
        };
        steps
            .push(format!("route(request, {{\n{}}})", String::from_iter(choice.iter().map(route))));
    }
    if settings.delays {
        steps.extend(DELAY_HEADERS.map(|name| format!("remove(request:headers(), \"{name}\")")));
    }
    steps.extend(settings.hold_with_lease.map(|most| {
        let hold = format!("{{since = request:timestamp(), most = {}}}", most.as_millis());
        format!("request:streamInfo():dynamicMetadata():set(\"weir\", \"hold\", {hold})")
    }));

    let mut script = String::new();
    if !steps.is_empty() {
        let steps = indent(&steps.join("\nor "), 4);
        script = format!(
            "function envoy_on_request(request)
  local problem = {}
  if problem then
    request:respond({{[\":status\"] = \"400\"}}, problem .. \"\\n\")
  end
end\n",
            steps.trim()
        );
    }
    for (name, part) in PARTS.iter().rev() {
        if script.contains(&format!(" {name}(")) {
            script = format!("{part}\n{script}");
        }
    }
    if script.contains("COUNTED") {
        let names = entries().filter_map(|(_, source)| match source {
            Source::Header { name, .. } => Some(format!("[{}] = true", text(name.as_str()))),
            _ => None,
        });
        script = format!("local COUNTED = {}\n\n{script}", table(BTreeSet::from_iter(names)));
    }
    Ok(script)
}

/// For a filter after the one that takes the lease.
pub(super) fn lease_script(longest: Duration) -> String {
    format!("local LONGEST_MS = {}\n\n{}", longest.as_millis(), include_str!("lua/lease.lua"))
}

/// The most values of a length that the client decides that one call can hold.
fn most_unbounded(descriptors: &[Descriptor], choices: &[Choice]) -> usize {
    let mut by_route = BTreeMap::<_, usize>::new();
    for descriptor in descriptors {
        let route = descriptor.iter().find_map(|(key, source)| match source {
            Source::Routed(value) => Some((*key, value.as_str())),
            _ => None,
        });
        let unbounded = descriptor.iter().filter_map(|(_, source)| source.header_name());
        *by_route.entry(route).or_default() += unbounded.count();
    }
    let of_prefix = |(_, routes): &(&str, Vec<&Route>)| {
        let count = |it: &&Route| by_route.get(&Some((&*it.key, &*it.value))).copied();
        routes.iter().filter_map(count).sum::<usize>()
    };
    let routed = choices.iter().filter_map(|choice| choice.iter().map(of_prefix).max());
    by_route.get(&None).copied().unwrap_or(0) + routed.sum::<usize>()
}

fn reads_routes(descriptors: &[Descriptor]) -> bool {
    descriptors.iter().flatten().any(|(_, source)| matches!(source, Source::Routed(_)))
}

fn step(key: &str, source: &Source, rules: &[&Rule], hops: u32) -> Result<Option<String>> {
    Ok(Some(match source {
        Source::Header { .. } if source.is_credential() => "authorization(request)".into(),
        Source::Header { name, commas } => {
            format!("header(request, {}, {commas})", text(name.as_str()))
        }
        Source::Path | Source::Routed(_) => "path(request)".into(),
        Source::Method => "method(request)".into(),
        Source::Host => "host(request)".into(),
        Source::Address => {
            let rules: Vec<_> = rules.iter().copied().filter(|it| *it.path.key == *key).collect();
            let whole = addresses::whole(&rules)?;
            addresses::check(&rules, &whole)?;
            let whole = table(whole.iter().map(|range| {
                let ends = [range.network(), range.broadcast()];
                table(ends.map(|end| format!("\"{:032x}\"", end.to_bits())))
            }));
            format!("address(request, {}, {whole}, {hops})", text(&source.field(key)))
        }
        Source::Constant(_) => return Ok(None),
    }))
}

fn table(items: impl IntoIterator<Item = String>) -> String {
    format!("{{{}}}", Vec::from_iter(items).join(", "))
}

/// A Lua string. LuaJIT reads each escape that this writes.
fn text(text: &str) -> String {
    format!("\"{}\"", text.as_bytes().escape_ascii())
}
