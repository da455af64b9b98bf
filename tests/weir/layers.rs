//! The modules depend on each other one way, in the order of ARCHITECTURE.md's table.

use std::collections::HashMap;
use std::path::Path;

use regex_lite::Regex;

/// The first name of each path that starts at the crate's root.
fn roots(source: &str) -> Vec<String> {
    let pattern = |text| Regex::new(text).unwrap();
    let code = pattern(r"//.*").replace_all(source, "");
    let flat = pattern(r"::\{[^{}]*\}").replace_all(&code.replace("crate::", "§"), "").to_string();
    let paths = pattern(r"§(\w+|\{[^}]*)");
    let first_names = pattern(r"(?:^|[{,])\s*(\w+)");
    let names =
        |path: &str| first_names.captures_iter(path).map(|it| it[1].to_owned()).collect::<Vec<_>>();
    paths.captures_iter(&flat).flat_map(|it| names(&it[1])).collect()
}

#[test]
fn a_module_uses_only_those_below_it() {
    let rows = include_str!("../../ARCHITECTURE.md").lines().filter(|it| it.starts_with("| `"));
    let cells = rows.skip(1).map(|row| row.split('|').nth(1).unwrap());
    let order: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let exports = Regex::new(r"(?m)^pub use (\w+)::([^;]+)").unwrap();
    let mut homes = HashMap::new();
    for export in exports.captures_iter(include_str!("../../src/lib.rs")) {
        let names = export[2].split(|it: char| !it.is_alphanumeric() && it != '_');
        homes.extend(names.map(|name| (name.to_owned(), export[1].to_owned())));
    }
    let depth = |name: &str| {
        let module = homes.get(name).map_or(name, String::as_str);
        order.iter().position(|it| *it == module).unwrap_or_else(|| panic!("{name} is not listed"))
    };

    let (source, mut uses) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), 0);
    for file in walkdir::WalkDir::new(&source).into_iter().map(|it| it.unwrap().into_path()) {
        let inside = file.strip_prefix(&source).unwrap().to_str().unwrap();
        let module = inside.split(['/', '.']).next().unwrap();
        if inside.ends_with(".rs") && !["lib", "main"].contains(&module) {
            for name in roots(&std::fs::read_to_string(&file).unwrap()) {
                assert!(depth(&name) >= depth(module), "{inside} uses {name}");
                uses += 1;
            }
        }
    }
    assert!(uses > 200, "found only {uses} uses");
}
