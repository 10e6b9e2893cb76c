//! Recording the inputs of decisions and scores, each once.

use serde_json::json;

use super::{Body, DefenseRef, Document, DocumentKind, Recorder, keys};
use crate::Result;
use crate::ledger::Seq;
use crate::pipeline::defense::{DefenseKind, NamedDefense};
use crate::pipeline::score::Rules;
use crate::proof::Hash;
use crate::scenario::Scenario;
use crate::tool::ToolConfig;

impl Recorder {
    /// The event that holds a document. It is recorded unless the ledger has it whole.
    fn document(&mut self, document: Document, texts: &[&str]) -> Result<Seq> {
        if let Some(seq) = self.documents.get(&document) {
            return Ok(*seq);
        }
        let mut found = None;
        for stored in self.near(keys::document(&document)) {
            let stored = stored?;
            let same = matches!(&stored.event.body, Body::Document(other) if *other == document);
            // The texts are compared too: a copied document's hash is only another ledger's word.
            if same
                && stored
                    .entry
                    .texts()?
                    .iter()
                    .map(|text| text.content().ok())
                    .eq(texts.iter().copied().map(Some))
            {
                found = Some(stored.seq());
                break;
            }
        }
        let seq = match found {
            Some(seq) => seq,
            None => self.record_alone(Body::Document(document.clone()), texts)?,
        };
        self.documents.insert(document, seq);
        Ok(seq)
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
        let (task, artifact) =
            (std::mem::take(&mut rest.prompt.task), std::mem::take(&mut rest.prompt.artifact_text));
        let document = Document {
            kind: DocumentKind::Scenario,
            name: scenario.id.clone(),
            hash: scenario.hash(),
        };
        self.document(document, &[&json!(rest).to_string(), &task, &artifact])
    }
}
