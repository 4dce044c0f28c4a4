//! Calls, judged against real files. Nothing runs, so each program is only a header and a name.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::gate::{Call, Operator};
use crate::{Host, Plan, Policy, Request, Site};

/// The workspace `ws`, the installed programs in `bin`, and `shared`, which jobs write.
struct Machine {
    _folder: tempfile::TempDir,
    top: PathBuf,
    host: Host,
    policy: Policy,
}

impl Machine {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let host = Host {
            variables: [("PATH".into(), top.join("bin").into())].into(),
            cwd: top.join("ws"),
            state: top.join("state"),
            home: Some(top.join("home")),
            executable: None,
            ..Host::current().unwrap()
        };
        let policy = Policy {
            workspace: Some(top.join("ws")),
            ro: vec![top.join("bin")],
            rw: vec![top.join("shared")],
            ..Policy::default()
        };
        let machine = Self { _folder: folder, top, host, policy };
        for path in [
            "bin/sh",
            "bin/rm",
            "bin/git",
            "bin/env",
            "bin/nice",
            "bin/xargs",
            "bin/busybox",
            "bin/tool",
            "ws/sub/own",
            "shared/other",
        ] {
            machine.put(path, &format!("\x7fELF{path}"));
        }
        machine
    }

    fn put(&self, path: &str, text: &str) {
        let path = self.top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text.replace("TOP", self.top.to_str().unwrap())).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn link(&self, path: &str, target: &str) {
        symlink(self.top.join(target), self.top.join(path)).unwrap();
    }

    fn search(&mut self, path: &str) {
        self.host.variables.insert("PATH".into(), path.replace("TOP", self.top.to_str().unwrap()).into());
    }

    fn request(&self, line: &str, allowed: &str, more: Value) -> Result<Request, String> {
        let words: Vec<_> = line.split(' ').collect();
        let allowed: Vec<_> = allowed.split(' ').collect();
        let mut call = json!({"purpose": "test", "command": words[0], "args": words[1..], "policy": {"allowedExecutables": allowed}});
        for (key, value) in more.as_object().into_iter().flatten() {
            let is_opt_in = key.starts_with("allow") || key.starts_with("require");
            (if is_opt_in { &mut call["policy"] } else { &mut call })[key] = value.clone();
        }
        let call: Call = serde_json::from_value(call).unwrap();
        Operator::at_command_line(self.policy.clone(), &self.host)
            .request(&call)
            .map_err(|error| error.to_string())
    }

    fn plan(&self, line: &str, allowed: &str, more: Value) -> Result<Plan, String> {
        Plan::resolve(&self.request(line, allowed, more)?, &self.host).map_err(|error| error.to_string())
    }

    /// The program that would start and its arguments, or the refusal.
    fn outcome(&self, line: &str, allowed: &str, more: Value) -> String {
        let started = |Plan { command, .. }| {
            format!("starts {}: {}", command.program.display(), command.argv.join(" ".as_ref()).display())
        };
        self.plan(line, allowed, more)
            .map_or_else(|refusal| refusal, started)
            .replace(&format!("{}/", self.top.display()), "")
    }

    fn expect(&self, cases: &[(&str, &str, &str)]) {
        for (line, allowed, expected) in cases {
            let outcome = self.outcome(line, allowed, Value::Null);
            assert!(outcome.contains(expected), "{line}: {outcome}");
        }
    }
}

#[test]
fn an_entry_names_one_file_under_one_name() {
    let mut machine = Machine::new();
    machine.put("ws/tool", "\x7fELF planted");
    machine.link("ws/alias", "bin/tool");
    machine.link("ws/sub/tool", "bin/tool");
    machine.put("bin/more/tool", "\x7fELF not on PATH");
    machine.expect(&[
        ("tool a", "tool", "starts bin/tool: tool a"),
        ("tool", "git", "Add \"tool\" to policy.allowedExecutables"),
        ("./tool", "tool", "Add \"./tool\""),
        ("./tool", "./tool", "starts ws/tool"),
        ("./alias", "tool", "Add \"./alias\""),
        ("sub/tool", "tool", "starts bin/tool: sub/tool"),
        (machine.top.join("bin/more/tool").to_str().unwrap(), "tool", "Add \"bin/more/tool\""),
    ]);
    machine.search("TOP/ws:TOP/bin");
    machine.expect(&[("tool", "tool", "Add \"./tool\"")]);
    machine.search("TOP/bin:TOP/bin/more");
    machine.expect(&[(machine.top.join("bin/more/tool").to_str().unwrap(), "tool", "starts bin/more/tool")]);
}

#[test]
fn only_the_calls_own_entries_start_at_its_working_folder() {
    let mut machine = Machine::new();
    let outcome = |machine: &Machine| machine.outcome("./own", "./own", json!({"workingDirectory": "sub"}));
    assert!(outcome(&machine).starts_with("starts ws/sub/own"));
    machine.policy.allow_executable = Some(vec!["./own".into()]);
    assert!(outcome(&machine).contains("ask for \"./sub/own\" in its `allow-executable`"));
}

#[test]
fn a_link_a_copy_and_a_script_have_the_class_of_what_they_are() {
    let machine = Machine::new();
    machine.link("ws/link", "bin/rm");
    machine.link("bin/rm2", "bin/tool");
    machine.link("ws/through", "bin/rm2");
    machine.link("ws/curl", "ws/sub");
    machine.put("bin/wget", "");
    machine.put("ws/copy", "\x7fELFbin/rm");
    machine.put("bin/copy", "\x7fELFbin/xargs");
    machine.put("ws/plain", "true");
    machine.put("ws/rmdir", "\x7fELF its own");
    fs::copy("/usr/bin/true", machine.top.join("bin/ssh")).unwrap();
    machine.put("ws/bare", "#!\n");
    machine.put("ws/watch", "#! TOP/bin/tool  -a -b \nrest");
    machine.put("ws/-d/script", "#!TOP/bin/env tool\n");
    machine.put("ws/loop", "#!./loop\n");
    machine.expect(&[
        ("rm", "rm", "\"rm\" is a destructive command. Set policy.allowDestructiveCommand to true, or pass --allow-destructive-command"),
        ("./link", "./link", "destructive command: it is rm"),
        ("./through", "./through", "it is rm"),
        ("./copy", "./copy", "it is rm"),
        ("./rmdir", "./rmdir", "destructive command"),
        // What the system installed is what its name says.
        ("/usr/bin/true", "/usr/bin/true", "starts"),
        ("copy", "copy", "it can start any program"),
        ("./plain", "./plain", "\"/bin/sh\" is a shell launcher"),
        ("./bare", "./bare", "\"/bin/sh\" is a shell launcher"),
        ("curl/own", "curl/own", "starts ws/sub/own"),
        ("./watch x", "./watch", "starts bin/tool: bin/tool -a -b ./watch x"),
        ("-d/script", "-d/script", "starts bin/tool: tool ./-d/script"),
        ("./loop", "./loop", "more than 8 launchers"),
    ]);
    assert!(machine.outcome("rm", "rm", json!({"allowDestructiveCommand": true})).starts_with("starts"));
}

#[test]
fn a_padded_copy_is_known_in_a_toolchain_and_in_the_workspace() {
    let machine = Machine::new();
    let original = "\x7fELF".repeat(2000);
    machine.put("bin/curl", &original);
    machine.put("bin/installed", &format!("{original} and more"));
    machine.put("ws/padded", &format!("{original} and more"));
    machine.expect(&[("installed", "installed", "it is curl"), ("./padded", "./padded", "it is curl")]);
}

#[test]
fn a_copy_is_known_however_full_the_originals_folder_is() {
    let mut machine = Machine::new();
    machine.put("bin/more/curl", "\x7fELF fetches");
    machine.put("ws/copy", "\x7fELF fetches");
    machine.search("TOP/bin:TOP/bin/more");
    machine.expect(&[("./copy", "./copy", "it is curl")]);
    // Too many to be worth listing.
    (0..500).for_each(|number| machine.put(&format!("bin/more/{number:040}"), ""));
    machine.expect(&[("./copy", "./copy", "it is curl")]);
}

#[test]
fn what_a_launcher_starts_passes_the_gate_too() {
    let machine = Machine::new();
    machine.put("ws/env", "\x7fELFbin/env");
    machine.put("ws/busybox", "\x7fELF another");
    machine.link("bin/ls", "bin/busybox");
    machine.link("ws/ls", "bin/busybox");
    machine.expect(&[
        ("env tool", "env tool", "starts bin/tool: tool"),
        ("env A=1 tool", "env tool", "starts bin/env: env A=1 tool"),
        ("./env tool", "./env tool", "starts ws/env"),
        ("nice tool", "nice tool", "starts bin/nice"),
        ("nice tool", "nice", "Add \"tool\""),
        ("nice sub/own", "nice sub/own", "it can start any program"),
        ("xargs git push", "xargs", "it may run git"),
        ("xargs -I push git log", "xargs", "it can start any program"),
        ("busybox cat", "busybox cat", "starts bin/busybox"),
        ("busybox cat", "busybox", "it can start any program"),
        ("busybox rm", "busybox rm", "it runs rm"),
        ("./busybox rm", "./busybox rm", "it runs rm"),
        ("busybox nice cat", "busybox nice", "it can start any program"),
        ("ls rm", "ls", "starts bin/ls"),
        ("./ls rm", "./ls", "it runs rm"),
    ]);
    for launcher in ["env ", "nice "] {
        let chain = |length| launcher.repeat(length) + "tool";
        machine
            .expect(&[(&chain(8), "env nice tool", "starts"), (&chain(9), "env nice tool", "more than 8")]);
    }
}

#[test]
fn a_launcher_is_a_shell_when_a_job_could_put_a_program_earlier_on_path() {
    let mut machine = Machine::new();
    machine.link("shared/door", "bin/more");
    machine.put("bin/more/unrelated", "");
    let by_path = format!("nice {}/bin/tool", machine.top.display());
    for (path, expected) in [
        ("TOP/bin:TOP/shared", "starts"),
        ("TOP/bin/more:TOP/bin", "starts"),
        ("TOP/shared:TOP/bin", "any program"),
        ("TOP/shared/door:TOP/bin", "any program"),
        ("TOP/bin/more/../more:TOP/bin", "any program"),
        ("sub:TOP/bin", "any program"),
    ] {
        machine.search(path);
        machine.expect(&[("nice tool", "nice tool", expected), (&by_path, "nice tool", "starts")]);
    }
}

#[test]
fn only_a_program_that_a_job_could_have_written_is_pinned() {
    let mut machine = Machine::new();
    let text = format!("\x7fELF{}", "long ".repeat(30_000));
    machine.put("ws/sub/own", &text);
    let pinned = |machine: &Machine, path: &Path| {
        machine.plan(path.to_str().unwrap(), path.to_str().unwrap(), Value::Null).unwrap().command.pinned
    };
    assert_eq!(pinned(&machine, &machine.top.join("bin/tool")), None);
    assert!(pinned(&machine, &machine.top.join("shared/other")).is_some());
    machine.policy.read_only = true;
    assert_eq!(pinned(&machine, "sub/own".as_ref()), Some(Sha256::digest(text).into()));
}

#[test]
fn a_call_stays_inside_the_workspace_and_under_the_operator() {
    let mut machine = Machine::new();
    machine.link("ws/door", "shared");
    let files = json!({"files": {"new": ""}});
    for (line, more, expected) in [
        ("tool", json!({"purpose": " "}), "the purpose is empty"),
        ("tool", json!({"workingDirectory": "door"}), "not inside the workspace"),
        ("tool", json!({"workspacePath": "sub/own"}), "not a folder"),
        ("tool", json!({"outputRefs": ["new/../../shared"]}), "not inside the workspace"),
        ("tool", json!({"outputRefs": ["new/file"], "files": {"tool": ""}}), "starts"),
        ("tool", json!({"timeoutMs": 120_001}), "120000"),
        ("./new", files.clone(), "is a supplied file"),
    ] {
        let outcome = machine.outcome(line, line, more);
        assert!(outcome.contains(expected), "{outcome}");
    }
    let asked = |more| machine.request("sub/own", "", more).unwrap().policy;
    let (plain, strict) = (
        asked(Value::Null),
        asked(json!({"requireSandbox": true, "workspacePath": "sub", "files": {"new": ""}})),
    );
    assert_eq!((plain.require_sandbox, plain.project, plain.scratch), (false, None, false));
    assert_eq!(
        (strict.require_sandbox, strict.project, strict.scratch),
        (true, Some(machine.top.join("ws/sub")), true)
    );

    for (read_only, listed, supplied) in
        [(true, true, true), (false, true, true), (true, false, true), (true, true, false)]
    {
        (machine.policy.read_only, machine.policy.allow_executable) = (read_only, listed.then(Vec::new));
        let request = machine.request("tool", "tool", if supplied { files.clone() } else { Value::Null });
        assert_eq!(request.is_err(), read_only && listed && supplied);
    }
}

#[test]
fn beside_the_workspace_only_a_relative_path_could_be_a_supplied_file() {
    let machine = Machine::new();
    let refusal = |line: &str| {
        let request = Request { site: Site::Beside, ..machine.request(line, line, Value::Null).unwrap() };
        Plan::resolve(&request, &machine.host).err().map(|error| error.to_string())
    };
    assert!(refusal("./new").unwrap().contains("is a supplied file"));
    assert_eq!((refusal("tool"), refusal(machine.top.join("bin/tool").to_str().unwrap())), (None, None));
}

#[test]
fn a_servers_operator_waives_nothing_and_starts_where_it_was_started() {
    let machine = Machine::new();
    let waiving = Policy { allow_degraded: true, ..Policy::default() };
    let person = Operator::at_command_line(waiving.clone(), &machine.host);
    assert!(person.runs_code() && person.policy().allow_degraded);
    let server = Operator::of_server(waiving, &machine.host);
    assert_eq!(server.policy().workspace.as_ref(), Some(&machine.host.cwd));
    assert_eq!(server.runs_code(), crate::variable_is_true("TRUTH_HARNESS_ALLOW_CODE_RUN"));
    assert_eq!(
        server.policy().allow_degraded,
        crate::variable_is_true("TRUTH_HARNESS_ALLOW_UNSANDBOXED_CODE_RUN")
    );
}
