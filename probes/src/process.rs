//! What procfs says about the held job.

use std::fs::File;
use std::io::{self, Error, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::stat::{Mode, SFlag, fstatat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use procfs::FromBufRead;
use procfs::net::InterfaceDeviceStatus;
use rustix::fs::RawDir;
use th_policy::FileId;

use crate::{Descriptor, DescriptorKind, Namespace, Privileges};

const READ: OFlag = OFlag::O_RDONLY.union(OFlag::O_CLOEXEC);
const MAX_BYTES: u64 = 1 << 20;

/// What a job is compared with. It can be read while the job confines itself.
pub struct Supervisor {
    pub(crate) filters: u32,
    network_namespace: u64,
}

impl Supervisor {
    pub fn read() -> io::Result<Self> {
        let own = Process::open("thread-self")?;
        Ok(Self { filters: own.status()?.filters()?, network_namespace: own.network_namespace()? })
    }
}

/// A process's folder in a procfs that is known to be the kernel's.
pub struct Process(OwnedFd);

impl Process {
    /// `name` is a process id or `thread-self`.
    pub fn open(name: &str) -> io::Result<Self> {
        let folder = open(format!("/proc/{name}").as_str(), READ | OFlag::O_DIRECTORY, Mode::empty())?;
        if fstatfs(&folder)?.filesystem_type() != PROC_SUPER_MAGIC {
            return Err(Error::other("/proc is not the kernel's procfs"));
        }
        Ok(Self(folder))
    }

    pub fn read(&self, name: &str) -> io::Result<String> {
        let mut text = String::with_capacity(4096);
        // `take` spares the size hints, which procfs cannot give.
        File::from(openat(&self.0, name, READ, Mode::empty())?).take(MAX_BYTES).read_to_string(&mut text)?;
        if text.len() as u64 == MAX_BYTES {
            return Err(Error::other(format!("{name} is too long")));
        }
        Ok(text)
    }

    pub fn status(&self) -> io::Result<Fields> {
        self.read("status").map(Fields)
    }

    fn network_namespace(&self) -> io::Result<u64> {
        Ok(fstatat(&self.0, "ns/net", AtFlags::empty())?.st_ino)
    }

    pub fn namespace(&self, supervisor: &Supervisor, sockets: Option<u64>) -> io::Result<Namespace> {
        let devices = InterfaceDeviceStatus::from_buf_read(self.read("net/dev")?.as_bytes());
        let mut procfs_links: Vec<_> = devices.map_err(Error::other)?.0.into_keys().collect();
        procfs_links.sort();
        Ok(Namespace {
            job: self.network_namespace()?,
            supervisor: supervisor.network_namespace,
            sockets,
            procfs_links,
        })
    }

    /// Names each descriptor by comparing its inode with those that the supervisor made.
    pub fn descriptors(&self, ours: &[FileId], hold: FileId) -> io::Result<Vec<Descriptor>> {
        let folder = openat(&self.0, "fd", READ | OFlag::O_DIRECTORY, Mode::empty())?;
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let (mut entries, mut descriptors) = (RawDir::new(&folder, &mut buffer), Vec::new());
        while let Some(entry) = entries.next().transpose()? {
            let Ok(fd) = entry.file_name().to_string_lossy().parse() else { continue };
            let stat = fstatat(&folder, entry.file_name(), AtFlags::empty())?;
            let kind = match SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT {
                SFlag::S_IFIFO if ours.contains(&FileId::from(stat)) => DescriptorKind::Pipe,
                SFlag::S_IFCHR if ours.contains(&FileId::from(stat)) => DescriptorKind::Terminal,
                SFlag::S_IFSOCK if FileId::from(stat) == hold && self.closes_on_exec(fd)? => {
                    DescriptorKind::Hold
                }
                _ => DescriptorKind::Foreign,
            };
            descriptors.push(Descriptor { fd, kind });
        }
        Ok(descriptors)
    }

    fn closes_on_exec(&self, fd: i32) -> io::Result<bool> {
        let flags = Fields(self.read(&format!("fdinfo/{fd}"))?).number("flags", 8)?;
        Ok(flags & libc::O_CLOEXEC as u64 != 0)
    }
}

/// `Name: value` lines. The `procfs` crate's `Status` lacks the filter count.
pub struct Fields(String);

impl Fields {
    fn number(&self, name: &str, radix: u32) -> io::Result<u64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let value = value.ok_or_else(|| Error::other(format!("procfs has no {name}")))?;
        u64::from_str_radix(value.trim(), radix).map_err(Error::other)
    }

    pub fn filters(&self) -> io::Result<u32> {
        self.number("Seccomp_filters", 10)?.try_into().map_err(Error::other)
    }

    pub fn privileges(&self) -> io::Result<Privileges> {
        Ok(Privileges {
            inheritable: self.number("CapInh", 16)?,
            permitted: self.number("CapPrm", 16)?,
            effective: self.number("CapEff", 16)?,
            bounding: self.number("CapBnd", 16)?,
            ambient: self.number("CapAmb", 16)?,
            no_new_privs: self.number("NoNewPrivs", 10)? == 1,
        })
    }
}

#[cfg(test)]
mod tests;
