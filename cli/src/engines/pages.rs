//! The engines' answers, for a person.

use std::path::Path;

use th_engines::{Check, Checked, Inventory, Project, Question, Verification};

use crate::present::{Page, word};

pub fn check(Checked { check, receipt }: &Checked, stored: Option<&Path>) -> Page {
    let Check { findings, .. } = check;
    let mut page = Page::default();
    page.line(format_args!("{} ({})", check.trust, check.status));
    paragraph(&mut page, "Verdict", &check.message);
    if let Question::Cas(question) = &check.question {
        question.result.iter().filter(|_| question.computed).for_each(|result| page.row("Result", result));
    }
    for query in findings.queries.iter().filter(|query| findings.queries.len() > 1 || query.model.is_some()) {
        page.row(&format!("Line {}", query.line), query.status);
        query.model.iter().for_each(|model| page.quote(model));
    }
    for theorem in &findings.theorems {
        page.row("Theorem", &theorem.name);
        page.quote(&theorem.statement);
    }
    findings.axioms.iter().for_each(|axioms| {
        page.row("Axioms", if axioms.is_empty() { "none".into() } else { axioms.join(", ") })
    });
    if let Some(diagnostics) = &findings.diagnostics {
        page.row("Lean said", "");
        page.quote(diagnostics);
    }
    findings.warnings.iter().for_each(|warning| page.row("Warning", warning));
    for backend in &check.engines {
        backend
            .version
            .iter()
            .for_each(|version| page.row("Engine", format_args!("{} {version}", backend.id.name())));
    }
    page.row("Network", word(check.network_access));
    page.row("Receipt", stored.map_or(receipt.id().into(), Path::to_string_lossy));
    page
}

/// An engine's own words can run over several lines.
fn paragraph(page: &mut Page, label: &str, text: &str) {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    page.row(label, first);
    page.quote(rest);
}

pub fn inventory(inventory: &Inventory) -> Page {
    let mut page = Page::default();
    for backend in &inventory.backends {
        let found = backend.version.as_ref().map(|version| format!("{version:<8} {}", backend.command));
        let detail = found.as_ref().or(backend.message.as_ref()).map_or("", String::as_str);
        page.row(backend.backend_id.name(), format_args!("{:<10} {detail}", backend.status));
    }
    page.heading(inventory.note);
    page
}

pub fn verification(verification: &Verification) -> Page {
    let mut page = Page::default();
    page.line(verification.status());
    for case in &verification.run.cases {
        let required = if case.required { " (required)" } else { "" };
        paragraph(&mut page, case.engine.name(), &format!("{}{required}: {}", case.status, case.summary));
    }
    page.row("Network", word(verification.run.network_access));
    page
}

pub fn project(project: &Project) -> Page {
    let mut page = Page::default();
    page.row("Project", project.path.display());
    page.row("Lakefile", project.lakefile.unwrap_or("none"));
    page.row("Toolchain", project.toolchain.as_deref().unwrap_or("not pinned"));
    page.row("Manifest", if project.has_manifest { "lake-manifest.json" } else { "none" });
    page.row("Lean files", project.lean_files.len());
    for dependency in &project.dependencies {
        page.row(
            "Requires",
            format_args!("{} ({})", dependency.name, dependency.pinned.as_deref().unwrap_or("not pinned")),
        );
    }
    project.problems.iter().for_each(|problem| page.row("Problem", problem));
    page
}
