//! What made a receipt: this `th`, the kernel, and the CI job if there is one.

use serde::{Deserialize, Serialize};
use th_policy::Host;

/// For each system: the variable that marks it, then those that name the repository, run and job.
#[rustfmt::skip]
const CI_SYSTEMS: &[(&str, &str, [&str; 3])] = &[
    ("github-actions", "GITHUB_ACTIONS", ["GITHUB_REPOSITORY", "GITHUB_RUN_ID", "GITHUB_JOB"]),
    ("gitlab", "GITLAB_CI", ["CI_PROJECT_PATH", "CI_PIPELINE_ID", "CI_JOB_ID"]),
    ("buildkite", "BUILDKITE", ["BUILDKITE_PIPELINE_SLUG", "BUILDKITE_BUILD_ID", "BUILDKITE_JOB_ID"]),
    ("circleci", "CIRCLECI", ["CIRCLE_PROJECT_REPONAME", "CIRCLE_WORKFLOW_ID", "CIRCLE_BUILD_NUM"]),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Producer {
    pub version: String,
    pub kernel: String,
    pub architecture: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ci: Option<CiJob>,
}

/// As the CI system's variables name it. Nothing checks them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CiJob {
    pub system: String,
    pub repository: Option<String>,
    pub run: Option<String>,
    pub job: Option<String>,
}

impl Producer {
    pub(crate) fn current(host: &Host) -> Self {
        let system = rustix::system::uname();
        let ci = CI_SYSTEMS.iter().find(|(_, marker, _)| host.variable(marker).is_some()).map(
            |(system, _, names)| {
                let [repository, run, job] =
                    names.map(|name| Some(host.variable(name)?.to_string_lossy().into_owned()));
                CiJob { system: (*system).to_owned(), repository, run, job }
            },
        );
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            kernel: system.release().to_string_lossy().into_owned(),
            architecture: system.machine().to_string_lossy().into_owned(),
            ci,
        }
    }
}
