//! The two markers that say a network namespace is a container's.

use std::fs;
use std::path::Path;

use crate::ContainerMarkers;

const MARKER_FILES: [&str; 2] = ["/.dockerenv", "/run/.containerenv"];
const CGROUP_FILES: [&str; 2] = ["/proc/1/cgroup", "/proc/self/cgroup"];
const RUNTIMES: [&str; 5] = ["docker", "containerd", "kubepods", "libpod", "podman"];

pub fn declares_container() -> bool {
    th_policy::variable_is_true("TRUTH_HARNESS_CONTAINER")
}

pub fn markers() -> ContainerMarkers {
    let names_a_runtime = |file: &&str| {
        fs::read_to_string(file).is_ok_and(|text| RUNTIMES.iter().any(|name| text.contains(name)))
    };
    let runtime = MARKER_FILES.into_iter().find(|file| Path::new(file).exists());
    ContainerMarkers {
        variable: declares_container(),
        runtime: runtime.or_else(|| CGROUP_FILES.into_iter().find(names_a_runtime)).map(str::to_owned),
    }
}
