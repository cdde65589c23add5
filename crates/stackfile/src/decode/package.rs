//! Where more entries come from: packages, and a program.

use shipway_schema::package::Dependency;
use shipway_schema::stack::Program;
use shipway_schema::{Located, Name, Problem};
use shipway_yaml::Node;

use super::provider::plain;
use crate::decode::Decoder;

impl Decoder<'_> {
    pub fn packages(&mut self, stack: &Node) -> Vec<(Name, Dependency)> {
        let entries = self.section(stack, "packages").iter().filter_map(|(key, node)| {
            let name = self.name(key, key.span);
            self.record(node)?;
            let (parameters, trusted, signer) = (
                self.named(node, "parameters", Self::template),
                self.flag(node, "trusted"),
                self.optional_text(node, "key"),
            );
            let over = node.get("override").filter(|over| self.record(over).is_some());
            let from = self
                .required(node, "from", "a package", "oci://registry.example.com/app:1.0.0")
                .and_then(|from| self.text(from))?;
            let entry = Dependency {
                from,
                parameters,
                trusted,
                key: signer,
                override_at: over.map(|over| over.span),
                override_data: over.map(plain),
                span: key.span,
            };
            self.applies(node).then_some((name?, entry))
        });
        entries.collect()
    }

    pub fn program(&mut self, stack: &Node) -> Option<Program> {
        let node = stack.get("program").filter(|node| self.record(node).is_some())?;
        let words = self.required(node, "command", "a program", "[python3, stack.py]")?;
        let value = self.list(words, |decoder, word| Some(decoder.text(word)?.value))?;
        if value.is_empty() {
            return self.report(Problem::new(words.span, "the command is empty").hint("name a program"));
        }
        Some(Program { command: Located { value, span: words.span } })
    }
}
