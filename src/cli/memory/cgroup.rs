//! The memory limit of this process's control group, in version 1 or 2.

use std::fs;
use std::path::Path;

/// Version 1 writes "no limit" as a number near 2^63.
const UNLIMITED: u64 = 1 << 62;

/// The least limit of the group and of those above it. `root` is `/`, except in tests.
pub(super) fn memory_limit(root: &Path) -> Option<usize> {
    let read = |path: &Path| fs::read_to_string(root.join(path.strip_prefix("/").ok()?)).ok();
    let groups = read("/proc/self/cgroup".as_ref())?;
    let mounts = read("/proc/self/mountinfo".as_ref())?;
    let mut limits = Vec::<u64>::new();
    for (mount_point, group) in mounts.lines().filter_map(|mount| own_group(mount, &groups)) {
        for directory in group.ancestors().map(|group| mount_point.join(group)) {
            let file = |name| read(&directory.join(name)).unwrap_or_default();
            // Above `memory.high` a process is not killed, but stalled.
            let own = ["memory.max", "memory.high", "memory.limit_in_bytes"].map(file);
            // This one also covers the groups that a container cannot see.
            let stat = file("memory.stat");
            let inherited =
                stat.lines().filter_map(|it| it.strip_prefix("hierarchical_memory_limit"));
            let texts = own.iter().map(String::as_str).chain(inherited);
            limits.extend(texts.filter_map(|text| text.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min().filter(|bytes| *bytes < UNLIMITED)?.try_into().ok()
}

/// For a line of `mountinfo` that may limit memory: where it is mounted, and our group below that.
fn own_group<'a>(mount: &'a str, groups: &'a str) -> Option<(&'a Path, &'a Path)> {
    let has_memory = |list: &str| list.split(',').any(|it| it == "memory");
    let (place, source) = mount.split_once(" - ")?;
    let (mounted_group, mount_point) = (place.split(' ').nth(3)?, place.split(' ').nth(4)?);
    let (kind, options) = (source.split(' ').next()?, source.split(' ').nth(2)?);
    let group = groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let is_this_mount = match kind {
            "cgroup2" => controllers.is_empty(),
            "cgroup" => has_memory(controllers) && has_memory(options),
            _ => false,
        };
        is_this_mount.then_some(group)
    })?;
    Some((mount_point.as_ref(), Path::new(group).strip_prefix(mounted_group).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "30 20 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";
    const V1: &str = "30 20 0:26 / /cg rw - cgroup cgroup rw,cpuset,memory";
    const NONE: &str = "9223372036854771712\n";

    fn limit(groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        let process = [("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts)];
        for (name, text) in process.iter().chain(files) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        memory_limit(root.path())
    }

    #[test]
    fn version_2_takes_the_least_limit_on_the_way_up() {
        assert_eq!(limit("0::/", V2, &[("cg/memory.max", "100\n")]), Some(100));
        let nested = [
            ("cg/pod/memory.max", "100\n"),
            ("cg/pod/weir/memory.max", "max\n"),
            ("cg/other/memory.max", "5\n"),
        ];
        assert_eq!(limit("0::/pod/weir", V2, &nested), Some(100));
        let throttled = [("cg/memory.max", "100\n"), ("cg/memory.high", "80\n")];
        assert_eq!(limit("0::/", V2, &throttled), Some(80));
    }

    #[test]
    fn version_1_is_read_on_a_host_and_in_a_container() {
        let groups = "5:cpu:/other\n4:cpuset,memory:/pod/weir\n0::/";
        let nested = [
            ("cg/pod/memory.limit_in_bytes", "100\n"),
            ("cg/pod/weir/memory.limit_in_bytes", NONE),
        ];
        assert_eq!(limit(groups, &format!("{V2}\n{V1}"), &nested), Some(100));
        let only_ours = V1.replace(" / ", " /pod/weir ");
        assert_eq!(limit(groups, &only_ours, &[("cg/memory.limit_in_bytes", "70\n")]), Some(70));
        let hidden = [
            ("cg/memory.limit_in_bytes", NONE),
            ("cg/memory.stat", "cache 1\nhierarchical_memory_limit 60\n"),
        ];
        assert_eq!(limit(groups, &only_ours, &hidden), Some(60));
    }

    #[test]
    fn there_may_be_no_limit() {
        assert_eq!(limit("0::/", V2, &[("cg/memory.max", "max\n")]), None);
        assert_eq!(limit("4:memory:/", V1, &[("cg/memory.limit_in_bytes", NONE)]), None);
        assert_eq!(limit("", "", &[("cg/memory.max", "100\n")]), None);
    }
}
