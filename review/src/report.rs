//! The pack's report for a person. One outline gives both the Markdown and the page.

use std::fmt::Write;

use th_engines::Trust as Label;
use th_evidence::text::{self, markdown};
use th_evidence::{Listed, PublicKey};
use th_probes::{NetworkAccess, judge};

use crate::{Audit, Review, Standing};

const STYLE: &str = include_str!("report.css");
const LIMITS: [&str; 4] = [
    "A label is about the question under the claim. Read that question and its source to see that they say what the claim says.",
    "networkAccess: none is judged from readings that the signer's kernel gave. The signer and their kernel are trusted.",
    "The pack holds what its author chose to store. It cannot show that nothing was left out.",
    "Anyone can edit this report. Only th verify, with a key that you got from the signer by another way, shows that nobody did.",
];

/// All text in it is plain, and is escaped as it is written out.
pub struct Report {
    title: String,
    blocks: Vec<Block>,
}

enum Block {
    Heading(&'static str),
    /// A sentence that is good or bad news.
    Verdict(bool, String),
    Text(String),
    Command(&'static str),
    Table(&'static [&'static str], Vec<Vec<String>>),
}

fn network(access: NetworkAccess) -> String {
    if access == NetworkAccess::None { "none" } else { "unknown" }.into()
}

impl Report {
    pub fn new(review: &Review, audit: &Audit, signer: &PublicKey) -> Self {
        let title =
            review.stored.name.as_ref().map_or("Evidence".into(), |name| format!("Evidence for {name}"));
        let mut report = Self { title, blocks: Vec::new() };
        report.summary(audit, signer);
        if !audit.claims.is_empty() {
            report.blocks.push(Block::Heading("Claims"));
        }
        audit.claims.iter().for_each(|claim| report.claim(claim));
        let gaps =
            audit.gaps.iter().map(|gap| vec![gap.kind.to_string(), gap.subject.clone(), gap.detail.clone()]);
        report.section("Gaps", &["Kind", "Of", "Why"], gaps);
        let cited = audit.cited.iter().map(|cited| {
            vec![
                cited.what.clone(),
                cited.result.clone(),
                network(cited.network_access),
                cited.run_id.clone(),
            ]
        });
        report.section("Evidence that holds", &["Of", "Result", "Network", "Receipt"], cited);
        let boundary = review.findings.last().and_then(|finding| finding.record.boundary.as_ref());
        let checks = boundary.into_iter().flat_map(|boundary| judge(boundary.provider, &boundary.readings));
        let checks = checks.map(|check| {
            vec![check.id.title().into(), if check.passed { "pass" } else { "FAIL" }.into(), check.detail]
        });
        report.section("The sandbox", &["Check", "Result", "Reading"], checks);
        let receipts = review.stored.receipts.iter().map(|published| {
            let Listed { run_id, created_at, status, network_access, summary, .. } =
                Listed::of(&published.receipt);
            vec![
                run_id,
                created_at,
                status.unwrap_or_default(),
                network_access.map_or_default(network),
                summary,
            ]
        });
        report.section("All receipts", &["Receipt", "Time", "Status", "Network", "About"], receipts);
        report.blocks.push(Block::Heading("Limits"));
        report.blocks.extend(audit.warnings.iter().cloned().chain(LIMITS.map(String::from)).map(Block::Text));
        report
    }

    fn summary(&mut self, audit: &Audit, signer: &PublicKey) {
        let earned = audit.claims.iter().filter(|claim| claim.label != Label::Unverified).count();
        let result =
            if audit.passed { "passed".into() } else { format!("did NOT pass. Gaps: {}", audit.gaps.len()) };
        let counts = format!(
            "Claims with a label: {earned} of {}. Verified receipts: {}.",
            audit.claims.len(),
            audit.receipts
        );
        let sandbox = audit.requirements.sandbox.then_some("an attested sandbox");
        let required: Vec<_> = sandbox
            .into_iter()
            .chain(audit.requirements.engines.iter().map(|engine| engine.name()))
            .collect();
        let required =
            if required.is_empty() { "nothing beyond what is stored".into() } else { required.join(", ") };
        self.blocks.extend([
            Block::Verdict(audit.passed, format!("The audit {result}. {counts}")),
            Block::Text(format!(
                "Required: {required}. Signed by key {}. Check it from this folder:",
                signer.id()
            )),
            Block::Command("th verify . --key /path/to/signer.pem"),
        ]);
    }

    fn claim(&mut self, claim: &Standing) {
        let state =
            if claim.label == Label::Unverified { format!(" ({})", claim.state) } else { String::new() };
        self.blocks.push(Block::Verdict(
            claim.label != Label::Unverified,
            format!("{}{state}: {}", claim.label, claim.statement),
        ));
        let needs = claim.needs.iter().map(|need| {
            let check = need.check_id.clone().unwrap_or_default();
            vec![
                need.description.clone(),
                format!("{}: {}", need.state, need.detail),
                need.network_access.map_or_default(network),
                check,
            ]
        });
        self.blocks.push(Block::Table(&["It needs", "State", "Network", "Receipt"], needs.collect()));
        self.blocks.extend(
            claim
                .needs
                .iter()
                .flat_map(|need| &need.warnings)
                .map(|warning| Block::Text(format!("Warning: {warning}."))),
        );
    }

    fn section(
        &mut self,
        heading: &'static str,
        columns: &'static [&'static str],
        rows: impl Iterator<Item = Vec<String>>,
    ) {
        let rows: Vec<_> = rows.collect();
        if !rows.is_empty() {
            self.blocks.extend([Block::Heading(heading), Block::Table(columns, rows)]);
        }
    }

    pub fn markdown(&self) -> String {
        let mut page = format!("# {}\n", markdown(&self.title));
        for block in &self.blocks {
            let _ = match block {
                Block::Heading(heading) => writeln!(page, "\n## {heading}"),
                Block::Verdict(_, text) => writeln!(page, "\n**{}**", markdown(text)),
                Block::Text(text) => writeln!(page, "\n{}", markdown(text)),
                Block::Command(command) => writeln!(page, "\n    {command}"),
                Block::Table(columns, rows) => {
                    let line = |row: &Vec<String>| {
                        format!(
                            "| {} |\n",
                            row.iter().map(|cell| markdown(cell)).collect::<Vec<_>>().join(" | ")
                        )
                    };
                    write!(
                        page,
                        "\n| {} |\n{}|\n{}",
                        columns.join(" | "),
                        "|---".repeat(columns.len()),
                        rows.iter().map(line).collect::<String>()
                    )
                }
            };
        }
        page
    }

    /// It loads nothing and runs nothing.
    pub fn html(&self) -> String {
        let title = text::html(&self.title);
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{STYLE}</style>\n<h1>{title}</h1>\n"
        );
        for block in &self.blocks {
            let _ = match block {
                Block::Heading(heading) => writeln!(page, "<h2>{heading}</h2>"),
                Block::Verdict(is_good, text) => writeln!(
                    page,
                    "<p class=\"{}\">{}</p>",
                    if *is_good { "good" } else { "bad" },
                    text::html(text)
                ),
                Block::Text(text) => writeln!(page, "<p>{}</p>", text::html(text)),
                Block::Command(command) => writeln!(page, "<pre>{command}</pre>"),
                Block::Table(columns, rows) => {
                    let line = |row: &Vec<String>| {
                        format!(
                            "<tr><td>{}\n",
                            row.iter().map(|cell| text::html(cell)).collect::<Vec<_>>().join("<td>")
                        )
                    };
                    let rows: String = rows.iter().map(line).collect();
                    writeln!(
                        page,
                        "<div class=\"table\"><table>\n<tr><th>{}\n{rows}</table></div>",
                        columns.join("<th>")
                    )
                }
            };
        }
        page
    }
}
