//! The program that adds more entries to a stack.

use shipway_schema::Located;
use shipway_schema::stack::Program;
use shipway_yaml::Node;

use super::reader::{Reader, empty_command};

pub(crate) fn program(reader: &mut Reader<'_>, stack: &Node) -> Option<Program> {
    let node = reader.map_at(stack, "program")?;
    let command = reader.required(node, "command", "a program", "[python3, stack.py]")?;
    let words = reader.list(command, Reader::string)?;
    if words.is_empty() {
        return reader.fail(empty_command(command.span));
    }
    Some(Program { command: Located { value: words, span: command.span } })
}
