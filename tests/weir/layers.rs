//! The modules depend on each other one way, in the order of ARCHITECTURE.md's table, and no two
//! files of a module import each other.

use std::collections::{BTreeSet, HashMap};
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

/// Each path in a file, outside comments and tests. `a::{b, c}` gives `a::b` and `a::c`.
fn paths(file: &Path) -> Vec<String> {
    let pattern = |text| Regex::new(text).unwrap();
    let source = std::fs::read_to_string(file).unwrap();
    let mut code =
        pattern(r"//.*|(?s:#\[cfg\(test\)\]\nmod \w+ \{.*)").replace_all(&source, "").to_string();
    let innermost = pattern(r"((?:\w+::)+)\{([^{}]*)\}");
    while innermost.is_match(&code) {
        let spread = |group: &regex_lite::Captures| {
            let items = group[2].split(',').map(str::trim).filter(|item| !item.is_empty());
            items.map(|item| format!("{}{item}", &group[1])).collect::<Vec<_>>().join(",")
        };
        code = innermost.replace_all(&code, spread).to_string();
    }
    pattern(r"\w+(::\w+)+").find_iter(&code).map(|it| it.as_str().to_owned()).collect()
}

/// Which file of a module imports which, by its own name or by one that `mod.rs` imports from it.
fn sibling_imports(source: &Path, module: &Path) -> BTreeSet<(String, String)> {
    let entries = module.read_dir().unwrap().map(|it| it.unwrap().file_name());
    let files: Vec<_> = entries
        .filter_map(|name| Some(name.to_str()?.strip_suffix(".rs")?.to_owned()))
        .filter(|name| name != "mod")
        .collect();
    let mut homes: HashMap<_, _> = files.iter().map(|file| (file.clone(), file)).collect();
    for path in paths(&module.join("mod.rs")) {
        let names: Vec<_> = path.trim_start_matches("self::").split("::").collect();
        if let (Some(file), [_, name]) = (files.iter().find(|it| *it == names[0]), &names[..]) {
            homes.entry(name.to_string()).or_insert(file);
        }
    }
    let inside = module.strip_prefix(source).unwrap().to_str().unwrap();
    let from_root = format!("crate::{}::", inside.replace('/', "::"));
    let mut imports = BTreeSet::new();
    for file in &files {
        for path in paths(&module.join(file).with_extension("rs")) {
            let rest = path.strip_prefix("super::").or_else(|| path.strip_prefix(&from_root));
            let home = rest.and_then(|rest| homes.get(rest.split("::").next()?));
            imports.extend(home.map(|home| (file.clone(), home.to_string())));
        }
    }
    imports
}

#[test]
fn no_two_sibling_files_import_each_other() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let entries = walkdir::WalkDir::new(&source).into_iter().map(|it| it.unwrap().into_path());
    let (mut circles, mut count) = (Vec::new(), 0);
    for module in entries.filter(|it| it.join("mod.rs").exists()) {
        let imports = sibling_imports(&source, &module);
        count += imports.len();
        for (one, other) in &imports {
            if one < other && imports.contains(&(other.clone(), one.clone())) {
                circles.push(format!("{}: {one}.rs and {other}.rs", module.display()));
            }
        }
    }
    assert!(count > 100, "found only {count} imports");
    assert!(circles.is_empty(), "these import each other:\n{}", circles.join("\n"));
}

#[test]
fn the_core_knows_no_store_and_does_no_io() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let io = r"(?i)redis|tokio|std::(fs|net::Tcp|thread)|Instant::";
    for (module, banned) in [("engine", io), ("limiter", "(?i)redis")] {
        let files = walkdir::WalkDir::new(source.join(module)).into_iter();
        let files = files.map(|it| it.unwrap().into_path()).filter(|it| it.is_file());
        let (banned, files) = (Regex::new(banned).unwrap(), Vec::from_iter(files));
        assert!(files.len() > 5);
        for file in files {
            let text = std::fs::read_to_string(&file).unwrap();
            assert_eq!(banned.find(&text).map(|it| it.as_str()), None, "in {}", file.display());
        }
    }
}
