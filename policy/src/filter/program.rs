//! Writes a table of answers as classic BPF.
//!
//! The kernel's cost of installing a filter follows its length and shape: a chain of 300 numbers
//! takes 1.9 ms. So this is a binary search over ranges, and equal answers share their code.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET};
use seccompiler::{BpfProgram, sock_filter};

#[cfg(target_arch = "x86_64")]
pub const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

/// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

/// Holds if the masked argument has the value. Only its lower half counts, as it does for the kernel.
#[derive(Clone, Copy, PartialEq)]
pub struct Condition {
    pub argument: u8,
    pub mask: i32,
    pub value: i32,
}

/// `matched` if all conditions of any one case hold.
#[derive(PartialEq)]
pub struct Answer {
    pub cases: Vec<Vec<Condition>>,
    pub matched: u32,
    pub otherwise: u32,
}

/// How many steps follow a step. A program is written from its end, since jumps only go forward.
type Label = usize;

#[derive(Default)]
struct Writer {
    reversed: BpfProgram,
    returns: Vec<(u32, Label)>,
}

/// A later answer for a call replaces an earlier one. Other calls and conventions get `unknown`.
pub fn compile(answers: &[(&[i64], Answer)], unknown: u32) -> BpfProgram {
    let mut writer = Writer::default();
    let unknown = writer.give(unknown);
    let (mut table, mut labels) = (Vec::new(), Vec::new());
    for (index, (calls, answer)) in answers.iter().enumerate() {
        let same = answers[..index].iter().position(|(_, earlier)| earlier == answer);
        labels.push(same.map_or_else(|| writer.answer(answer), |same| labels[same]));
        for call in calls.iter().map(|call| *call as usize) {
            // The last range is endless, and takes in the x32 calls.
            table.resize(table.len().max(call + 2), unknown);
            table[call] = labels[index];
        }
    }
    let mut ranges: Vec<(u32, Label)> = (0..).zip(table).collect();
    ranges.dedup_by_key(|(_, label)| *label);
    writer.search(&ranges);
    let search = writer.step(BPF_LD | BPF_ABS, NUMBER);
    writer.branch(BPF_JEQ, AUDIT_ARCH, search, unknown);
    writer.step(BPF_LD | BPF_ABS, ARCH);
    writer.reversed.reverse();
    writer.reversed
}

impl Writer {
    fn step(&mut self, code: u32, k: u32) -> Label {
        self.reversed.push(sock_filter { code: code as u16, jt: 0, jf: 0, k });
        self.reversed.len() - 1
    }

    fn branch(&mut self, comparison: u32, k: u32, yes: Label, no: Label) -> Label {
        let here = self.reversed.len();
        let [jt, jf] =
            [yes, no].map(|to| u8::try_from(here - 1 - to).expect("every filter is tested to fit"));
        self.reversed.push(sock_filter { code: (BPF_JMP | comparison) as u16, jt, jf, k });
        here
    }

    fn give(&mut self, action: u32) -> Label {
        if let Some((_, label)) = self.returns.iter().find(|(given, _)| *given == action) {
            return *label;
        }
        let label = self.step(BPF_RET, action);
        self.returns.push((action, label));
        label
    }

    fn answer(&mut self, Answer { cases, matched, otherwise }: &Answer) -> Label {
        let (matched, otherwise) = (self.give(*matched), self.give(*otherwise));
        cases.iter().rfold(otherwise, |next_case, conditions| {
            conditions.iter().rfold(matched, |holds, condition| {
                self.branch(BPF_JEQ, condition.value as u32, holds, next_case);
                if condition.mask != !0 {
                    self.step(BPF_ALU | BPF_AND, condition.mask as u32);
                }
                self.step(BPF_LD | BPF_ABS, ARGUMENTS + 8 * u32::from(condition.argument))
            })
        })
    }

    /// With more than one range, the search starts at the last step written.
    fn search(&mut self, ranges: &[(u32, Label)]) -> Label {
        if let [(_, only)] = ranges {
            return *only;
        }
        let (lower, upper) = ranges.split_at(ranges.len() / 2);
        let (above, below) = (self.search(upper), self.search(lower));
        self.branch(BPF_JGE, upper[0].0, above, below)
    }
}
