use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use nix::sys::stat::fstat;

use super::*;

const STATUS: &str = "Name:\tCapEff:\t0\nCapInh:\t0000000000000001\nCapPrm:\t0000000000000020\n\
    CapEff:\t0000000000000300\nCapBnd:\t000001ffffffffff\nCapAmb:\t000000000000a000\nNoNewPrivs:\t1\n\
    Seccomp:\t2\nSeccomp_filters:\t12\n";

#[test]
fn each_field_is_read_from_its_own_line() {
    let status = Fields(STATUS.into());
    let expected = Privileges {
        inheritable: 1,
        permitted: 0x20,
        effective: 0x300,
        bounding: (1 << 41) - 1,
        ambient: 0xa000,
        no_new_privs: true,
    };
    assert_eq!((status.privileges().unwrap(), status.filters().unwrap()), (expected, 12));
    assert!(!Fields(STATUS.replace("Privs:\t1", "Privs:\t0")).privileges().unwrap().no_new_privs);
}

#[test]
fn a_mangled_status_never_reads_as_empty_sets() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut text = STATUS.to_owned();
        let start = random.usize(..text.len());
        let end = text.len().min(start + random.usize(..40));
        text.replace_range(start..end, random.choice(["", "\n", ":", "0", "-", "é", "\0"]).unwrap());
        let status = Fields(text);
        let _ = status.filters();
        if let Ok(held) = status.privileges() {
            let sets = [held.inheritable, held.permitted, held.effective, held.bounding, held.ambient];
            assert!(sets.iter().filter(|set| **set == 0).count() <= 1, "{:?}", status.0);
        }
    }
    for line in STATUS.lines().filter(|line| line.starts_with("Cap") || line.starts_with("NoNew")) {
        assert!(Fields(STATUS.replace(line, "")).privileges().is_err(), "{line}");
    }
}

#[test]
fn a_folder_of_another_filesystem_is_not_procfs() {
    assert!(Process::open("../dev").is_err());
}

#[test]
fn only_a_folder_opens_and_it_never_reaches_a_job() {
    assert!(Process::open("self/status").is_err());
    let Process(folder) = Process::open("self").unwrap();
    assert_eq!(rustix::io::fcntl_getfd(&folder), Ok(rustix::io::FdFlags::CLOEXEC));
}

#[test]
fn a_file_that_is_too_long_is_not_read_in_part() {
    let folder = tempfile::tempdir().unwrap();
    File::create(folder.path().join("status")).unwrap().set_len(2 << 20).unwrap();
    assert!(Process(File::open(folder.path()).unwrap().into()).status().is_err());
}

#[test]
fn only_what_the_supervisor_made_is_named() {
    let id = |fd: &dyn AsFd| FileId::from(fstat(fd.as_fd()).unwrap());
    let (pipe, _writer) = io::pipe().unwrap();
    let (device, (socket, _peer)) = (File::create("/dev/null").unwrap(), UnixStream::pair().unwrap());
    let (ours, hold, number) = ([id(&pipe), id(&device)], id(&socket), socket.as_raw_fd());
    let mut command = Command::new("sleep");
    command.arg("60").stdin(pipe).stdout(device).stderr(Stdio::from(OwnedFd::from(socket)));
    let mut child = command.spawn().unwrap();
    let process = Process::open(&child.id().to_string()).unwrap();
    // Its loader opens and closes files, and one that goes in mid-listing is an error.
    let kinds = |ours| -> Vec<_> {
        let listed = (0..10_000).find_map(|_| process.descriptors(ours, hold).ok()).unwrap();
        listed.iter().take(3).map(|held| held.kind).collect()
    };
    let (named, unnamed) = (kinds(&ours), kinds(&[]));
    child.kill().and_then(|()| child.wait()).unwrap();
    // There the socket is one that outlives `execve`.
    assert_eq!(named, [DescriptorKind::Pipe, DescriptorKind::Terminal, DescriptorKind::Foreign]);
    assert_eq!(unnamed, [DescriptorKind::Foreign; 3]);

    // Other tests open and close descriptors meanwhile.
    let own = Process::open("self").unwrap();
    let listed = (0..10_000).find_map(|_| own.descriptors(&[], hold).ok()).unwrap();
    let holds = listed.iter().filter(|held| held.kind == DescriptorKind::Hold);
    assert_eq!(holds.map(|held| held.fd).collect::<Vec<_>>(), [number]);
}
