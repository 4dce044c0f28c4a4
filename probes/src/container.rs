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

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs itself again, since only `unsafe` code can set a variable.
    #[test]
    fn only_a_true_variable_declares_a_container() {
        if let Ok(expected) = std::env::var("TH_TEST_EXPECTED") {
            return assert_eq!(markers().variable.to_string(), expected);
        }
        for (value, expected) in [("1", "true"), ("0", "false"), ("", "false")] {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            again
                .arg("only_a_true_variable")
                .env("TRUTH_HARNESS_CONTAINER", value)
                .env("TH_TEST_EXPECTED", expected);
            let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
            assert!(report.contains("ok. 1 passed"), "{value:?}: {report}");
        }
    }
}
