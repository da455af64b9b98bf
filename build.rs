//! Generates the protocol's Rust types and their JSON form, without `protoc`.

#[cfg(not(feature = "server"))]
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}

#[cfg(feature = "server")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::{env, fs, path::PathBuf};

    use prost::Message;

    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(
        ["envoy/service/ratelimit/v3/rls.proto", "weir/v1/limiter.proto"],
        ["proto"],
    )?;
    let encoded = files.encode_to_vec();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), &encoded)?;

    let generator = || {
        tonic_prost_build::configure()
            .build_transport(false)
            .compile_well_known_types(true)
            .extern_path(".google.protobuf", "::pbjson_types")
    };
    generator().compile_fds(files)?;
    // Weir is only a client of these, so reflection does not list them.
    generator()
        .build_server(false)
        .compile_fds(protox::compile(["xds/discovery.proto", "xds/policy.proto"], ["proto"])?)?;
    pbjson_build::Builder::new().register_descriptors(&encoded)?.build(&[".envoy", ".weir"])?;
    Ok(())
}
