//! The Lua scripts. The main one gives each value one spelling before Envoy sends it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::descriptors::Descriptor;
use super::routes::{self, Route};
use super::{Source, addresses, indent};
use crate::policy::Rule;

/// Each defines the function that it is named after, and calls only those before it.
const PARTS: [(&str, &str); 10] = [
    ("size", include_str!("lua/size.lua")),
    ("remove", include_str!("lua/remove.lua")),
    ("decode", include_str!("lua/decode.lua")),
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

pub(super) fn script(
    descriptors: &[Descriptor],
    routes: &[Route],
    rules: &[&Rule],
    delays: bool,
) -> Result<String> {
    let entries = || descriptors.iter().flatten();
    // Each gives the reason to reject the request, or nothing.
    let mut steps = Vec::new();
    let most_bytes = MOST_CLIENT_BYTES / entries().filter(|it| it.1.is_unbounded()).count().max(1);
    if most_bytes < USUAL_HEADER_BYTES {
        steps.push(format!("size(request, {most_bytes})"));
    }
    for (key, source) in entries() {
        let step = step(key, source, rules)?;
        steps.extend(step.filter(|step| !steps.contains(step)));
    }
    for choice in routes::choices(routes, rules).iter().filter(|_| reads_routes(descriptors)) {
        let route = |(prefix, routes): &(&str, Vec<&Route>)| {
            let constants = table(routes.iter().map(|Route { key, value, .. }| {
                format!("[{}] = {}", text(&Source::Routed(value.clone()).field(key)), text(value))
            }));
            format!("  {{prefix = {}, constants = {constants}}},\n", text(prefix))
        };
        steps
            .push(format!("route(request, {{\n{}}})", String::from_iter(choice.iter().map(route))));
    }
    if delays {
        steps.extend(DELAY_HEADERS.map(|name| format!("remove(request:headers(), \"{name}\")")));
    }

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
    format!("local LONGEST_MS = \"{}\"\n\n{}", longest.as_millis(), include_str!("lua/lease.lua"))
}

fn reads_routes(descriptors: &[Descriptor]) -> bool {
    descriptors.iter().flatten().any(|(_, source)| matches!(source, Source::Routed(_)))
}

fn step(key: &str, source: &Source, rules: &[&Rule]) -> Result<Option<String>> {
    Ok(Some(match source {
        Source::Header { name, commas: false } if name == "authorization" => {
            "authorization(request)".into()
        }
        Source::Header { name, commas } => {
            format!("header(request, {}, {commas})", text(name.as_str()))
        }
        Source::Path | Source::Routed(_) => "path(request)".into(),
        Source::Method => "method(request)".into(),
        Source::Host => "host(request)".into(),
        Source::Address => {
            let rules: Vec<_> = rules.iter().copied().filter(|it| *it.path.key == *key).collect();
            let whole = table(addresses::whole(&rules)?.iter().map(|range| {
                let ends = [range.network(), range.broadcast()];
                table(ends.map(|end| format!("\"{:032x}\"", end.to_bits())))
            }));
            format!("address(request, {}, {whole})", text(&source.field(key)))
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
