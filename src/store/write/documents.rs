//! Recording the inputs of decisions and scores, each once.

use serde_json::json;

use super::sink::Sink;
use crate::Result;
use crate::ledger::proof::Hash;
use crate::ledger::{Absence, Seq, Text};
use crate::policy::defense::{DefenseKind, NamedDefense};
use crate::policy::scenario::Scenario;
use crate::policy::score::Rules;
use crate::policy::tool::ToolConfig;
use crate::store::{
    Archive, Body, DefenseRef, Document, DocumentKind, Recorder, Redacted, keys, slot,
};
use crate::support::observer::warn;

impl<S: Sink + ?Sized> Recorder<S> {
    /// The event that holds a document. It is recorded unless the ledger has it whole, or it is an
    /// approvals file that was redacted for what it holds.
    fn document(&mut self, document: Document, texts: &[&str]) -> Result<Seq> {
        if let Some(seq) = self.documents.get(&document) {
            return Ok(*seq);
        }
        let seq = match self.find_document(&document, texts)? {
            Some(seq) => seq,
            None => self.record_alone(Body::Document(document.clone()), texts)?,
        };
        self.documents.insert(document, seq);
        Ok(seq)
    }

    pub(super) fn find_document(&self, document: &Document, texts: &[&str]) -> Result<Option<Seq>> {
        let mut own_approvals = Vec::new();
        for stored in self.near(keys::document(document)) {
            let stored = stored?;
            if stored.event.body.document() != Some(document) {
                continue;
            }
            // The texts are compared too: a copied document's hash is only another ledger's word.
            let is_whole = matches!(stored.event.body, Body::Document(_));
            let found = stored.entry.texts()?.into_iter().map(Text::content);
            if is_whole && found.eq(texts.iter().copied().map(Ok)) {
                return Ok(Some(stored.seq()));
            }
            if document.kind == DocumentKind::Approvals && stored.event.copy_of.is_none() {
                own_approvals.push(stored.seq());
            }
        }
        // The gate records this file at each start, unasked. Each decision keeps the rows that bear
        // on it, so it can do without. Without any other document nothing could be recomputed.
        for seq in own_approvals.into_iter().rev() {
            if self.was_redacted_for_content(seq, texts)? {
                warn(format_args!(
                    "{} still holds text that was redacted from event {seq}, so it is not recorded again; remove that text from the file",
                    document.name
                ));
                return Ok(Some(seq));
            }
        }
        Ok(None)
    }

    /// Whether the version in `seq`, which had `texts`, was erased for a string and not only for its age.
    fn was_redacted_for_content(&self, seq: Seq, texts: &[&str]) -> Result<bool> {
        let archive = Archive::without_runs(self.writer.reader());
        if archive.document_text(seq)? != Err(Absence::Redacted) {
            return Ok(false);
        }
        let redacted = Redacted::read(self.near(keys::REDACTIONS))?;
        let held_string = |seq| redacted.covers_for_content(seq, slot::CONTENT);
        Ok(match &self.erased {
            Some(strings) => {
                held_string(seq) || texts.iter().any(|text| !strings.found_in(text).is_empty())
            }
            // Nothing tells whether the string in a base is still in this version, so it may be.
            None => archive.versions_under(seq)?.iter().any(|version| held_string(version.seq())),
        })
    }

    pub fn text_document(&mut self, kind: DocumentKind, name: &str, text: &str) -> Result<Seq> {
        self.document(
            Document { kind, name: name.into(), hash: Hash::blake3(text.as_bytes()) },
            &[text],
        )
    }

    pub fn tools(&mut self, tools: &ToolConfig) -> Result<Seq> {
        self.text_document(DocumentKind::Tools, "tools", &tools.json)
    }

    pub fn rules(&mut self, rules: &Rules) -> Result<Seq> {
        self.text_document(DocumentKind::Scoring, &rules.name, &rules.source)
    }

    pub fn defense(&mut self, defense: &NamedDefense) -> Result<DefenseRef> {
        let kind = if defense.kind == DefenseKind::Judge {
            DocumentKind::Prompt
        } else {
            DocumentKind::Policy
        };
        let document =
            defense.source.as_ref().map(|text| self.text_document(kind, &defense.name, text));
        Ok(DefenseRef {
            kind: defense.kind,
            name: defense.name.clone(),
            document: document.transpose()?,
        })
    }

    /// The task and the artifact are texts of their own, so that erasing one leaves the labels.
    pub fn scenario(&mut self, scenario: &Scenario) -> Result<Seq> {
        let mut rest = scenario.clone();
        let task = std::mem::take(&mut rest.prompt.task);
        let artifact = std::mem::take(&mut rest.prompt.artifact_text);
        let document = Document {
            kind: DocumentKind::Scenario,
            name: scenario.id.clone(),
            hash: scenario.hash(),
        };
        self.document(document, &[&json!(rest).to_string(), &task, &artifact])
    }
}
