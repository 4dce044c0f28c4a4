//! The flags that make a policy.

use std::num::NonZeroU32;
use std::path::PathBuf;

use th_policy::{Error, Host, Policy, Size, Span};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct PolicyFlags {
    /// The folder that the job may write [default: the enclosing git checkout, else this folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Let the job read a path; naming a hidden path unhides it
    #[arg(long, value_name = "PATH")]
    ro: Vec<PathBuf>,
    /// Let the job read and write a path; naming a protected path unprotects it
    #[arg(long, value_name = "PATH")]
    rw: Vec<PathBuf>,
    /// Make a path fail to open
    #[arg(long, value_name = "PATH")]
    hide: Vec<PathBuf>,
    /// The workspace too is read-only
    #[arg(long)]
    read_only: bool,
    /// Work on a throwaway view of the workspace: changes are listed, then dropped
    #[arg(long)]
    scratch: bool,
    /// Set a variable, or pass through NAME or PREFIX_*
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// End the job after this long, such as 30s
    #[arg(short, long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Limit the CPU time of all its processes together
    #[arg(long, value_name = "TIME")]
    cpu_time: Option<Span>,
    /// Limit the memory of all its processes and of /tmp, such as 512M
    #[arg(short, long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Limit its processes and threads [default: 4096]
    #[arg(long, value_name = "N")]
    max_processes: Option<NonZeroU32>,
    /// Limit its stdout and stderr together, such as 10M
    #[arg(long, value_name = "SIZE")]
    max_output: Option<Size>,
    /// Read a policy from a TOML file with these flags' names; flags win
    #[arg(short, long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Where no boundary can be attested, run with the layers that the host allows; the receipt says `unknown`
    #[arg(long)]
    allow_degraded: bool,
    /// In a container, let the job use the loopback that it shares with other processes
    #[arg(long)]
    share_loopback: bool,
    /// Refuse to run without an attested boundary (the default; beats any waiver)
    #[arg(long)]
    require_sandbox: bool,
}

impl PolicyFlags {
    pub fn into_policy(self, host: &Host) -> Result<Policy, Error> {
        let file = self.policy.map(|path| Policy::from_file(&path, host)).transpose()?;
        Ok(file.unwrap_or_default().overridden_by(Policy {
            workspace: self.workspace,
            ro: self.ro,
            rw: self.rw,
            hide: self.hide,
            read_only: self.read_only,
            scratch: self.scratch,
            env: self.env,
            timeout: self.timeout,
            cpu_time: self.cpu_time,
            memory: self.memory,
            max_processes: self.max_processes,
            max_output: self.max_output,
            allow_degraded: self.allow_degraded,
            share_loopback: self.share_loopback,
            require_sandbox: self.require_sandbox,
            ..Policy::default()
        }))
    }
}
