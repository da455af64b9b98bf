//! The modules depend on each other one way, in the order of ARCHITECTURE.md's table, and no
//! files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet, HashMap};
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

/// A module or an item, by its names from the crate's root.
type Name = Vec<String>;

/// What each file names in the crate.
fn named_by_each_file() -> BTreeMap<Name, Vec<Name>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&source).into_iter().map(|it| it.unwrap().into_path());
    let named = |file: std::path::PathBuf| {
        let inside = file.strip_prefix(&source).ok()?.to_str()?.strip_suffix(".rs")?;
        let module: Name =
            inside.split('/').filter(|it| !["mod", "lib"].contains(it)).map(Into::into).collect();
        // That store is for tests alone.
        (!inside.ends_with("naive")).then_some(())?;
        let absolute = |path: String| {
            let mut name = module.clone();
            for part in path.split("::") {
                match part {
                    "crate" => name.clear(),
                    "super" => _ = name.pop(),
                    "self" => {}
                    _ => name.push(part.into()),
                }
            }
            name
        };
        Some((module.clone(), paths(&file).into_iter().map(absolute).collect()))
    };
    files.filter_map(named).collect()
}

/// The file that defines an item, through any that only hand it on.
fn home<'a>(item: &[String], files: &'a BTreeMap<Name, Vec<Name>>) -> &'a Name {
    let (file, named) =
        (0..=item.len()).rev().find_map(|it| files.get_key_value(&item[..it])).unwrap();
    let in_child = |other: &&Name| {
        other.last() == item.get(file.len())
            && other.starts_with(file)
            && files.contains_key(&other[..=file.len()])
    };
    named
        .iter()
        .filter(|it| it.len() > file.len() + 1)
        .find(in_child)
        .map_or(file, |it| home(it, files))
}

/// A file may use what the modules around it define, so those imports are left out.
#[test]
fn no_files_import_each_other_in_a_circle() {
    let files = named_by_each_file();
    let imports = |(file, named): (&'_ Name, &'_ Vec<Name>)| {
        let homes = named.iter().map(|item| home(item, &files));
        (
            file.join("::"),
            homes.filter(|it| !file.starts_with(it)).map(|it| it.join("::")).collect(),
        )
    };
    let mut left: BTreeMap<String, BTreeSet<String>> = files
        .iter()
        .filter(|(file, _)| file.first().is_none_or(|it| it != "tests"))
        .map(imports)
        .collect();
    assert!(left.values().map(BTreeSet::len).sum::<usize>() > 500);
    // A file that imports none of the others, or that none of them imports, is on no circle.
    let is_outside = |left: &BTreeMap<String, BTreeSet<String>>, file: &String| {
        left[file].iter().all(|it| !left.contains_key(it))
            || left.values().all(|it| !it.contains(file))
    };
    while let Some(file) = left.keys().find(|file| is_outside(&left, file)).cloned() {
        left.remove(&file);
    }
    assert!(left.is_empty(), "these import each other: {left:#?}");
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
