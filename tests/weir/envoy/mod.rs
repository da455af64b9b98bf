//! The examples, the deployment files and the output of `envoy-config`, through real Envoy.

mod addresses;
mod feedback;
mod limits;
mod raw;
mod recipes;
mod site;
mod spellings;
mod wiring;
