//! Finds and reads policy files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Mistake, Options};

const MAX_FILE_MIB: u64 = 64;

/// The text of one policy file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// YAML, with any number of documents.
    pub text: String,
}

/// Every file at or under `paths`, once each and in a fixed order, and what could not be read.
pub(crate) fn read(paths: &[impl AsRef<Path>], options: Options) -> (Vec<Source>, Vec<Mistake>) {
    let (mut sources, mut mistakes, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for file in paths.iter().flat_map(|root| files(root.as_ref(), options)) {
        let text = file.and_then(|path| match read_once(&path, &mut seen) {
            Ok(text) => Ok(text.map(|text| Source { name: path.display().to_string(), text })),
            Err(error) => Err(unreadable(&path, &error)),
        });
        match text {
            Ok(source) => sources.extend(source),
            Err(mistake) => mistakes.push(mistake),
        }
    }
    (sources, mistakes)
}

/// A file's path, with its inode, size and time of change.
pub(crate) type Stamp = (Option<PathBuf>, Option<(u64, u64, i64, i64)>);

/// What changes when any file that [`read`] would read does, or when one comes or goes.
pub(crate) fn stamps(paths: &[PathBuf], options: Options) -> Vec<Stamp> {
    let mut stamps = Vec::new();
    for path in paths.iter().flat_map(|root| files(root.as_ref(), options)).map(Result::ok) {
        let found = path.as_ref().and_then(|path| path.metadata().ok());
        stamps.push((path, found.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))));
    }
    stamps
}

fn files(root: &Path, options: Options) -> Vec<Result<PathBuf, Mistake>> {
    if !root.is_dir() {
        return vec![Ok(root.into())];
    }
    let wanted = |path: &Path| path.strip_prefix(root).is_ok_and(|inner| !skipped(inner, options));
    WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| wanted(entry.path()))
        .filter_map(|entry| match entry {
            Ok(entry) => entry.file_type().is_file().then(|| Ok(entry.into_path())),
            // A link back to a parent leads to nothing new.
            Err(error) => {
                let path = error.path().unwrap_or(root);
                wanted(path).then_some(Err(unreadable(path, error.io_error()?)))
            }
        })
        .collect()
}

/// Documentation, editors' leftovers and the kubelet's `..data` are no policy.
fn skipped(path: &Path, options: Options) -> bool {
    const STARTS: [&str; 4] = ["..", "readme", ".#", "#"];
    const ENDS: [&str; 7] = [".md", "~", ".swp", ".swo", ".bak", ".orig", ".tmp"];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    STARTS.iter().any(|start| name.starts_with(start))
        || ENDS.iter().any(|end| name.ends_with(end))
        || options.ignore_dotfiles && name.starts_with('.')
}

fn read_once(path: &Path, seen: &mut HashSet<PathBuf>) -> io::Result<Option<String>> {
    if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
        return Ok(None);
    }
    let mut file = File::open(path)?.take((MAX_FILE_MIB << 20) + 1);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        return Err(io::Error::other(format!("it is larger than {MAX_FILE_MIB} MiB")));
    }
    text.map(Some)
}

fn unreadable(path: &Path, error: &io::Error) -> Mistake {
    let help = (error.kind() == io::ErrorKind::InvalidData).then(|| "save it as UTF-8".into());
    Mistake::general(format!("cannot read {}: {error}", path.display()), help)
}
