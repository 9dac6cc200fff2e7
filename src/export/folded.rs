//! Folded stacks, `root;leaf N`, which flame-graph tools read.

use std::io::Write;

use super::{Request, stacks};
use crate::error::Result;
use crate::profile::{CallTree, Detail, Frame, ROOT};

/// `flamegraph.pl` gives a frame with this suffix the colour of inlined code.
const INLINED: &str = "_[i]";
const ESTIMATED: &str = "~";

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let stacks = stacks::read(request, Detail::InlinedCalls)?;
    let text = |frame: &Frame| match frame.inlined {
        None => frame_text(&stacks.names.function_name(frame.function)),
        Some(symbol) => {
            let mark = if frame.is_estimate { ESTIMATED } else { "" };
            format!("{mark}{}{INLINED}", frame_text(stacks.names.text(symbol)))
        }
    };
    // Stacks that read the same are one line, whatever their builds and roots.
    let mut tree = CallTree::default();
    tree.add_at(&stacks.inlining.expand(&stacks.tree), [ROOT; 2], text);
    for (index, node) in tree.nodes.iter().enumerate() {
        if node.counts.weight > 0 {
            let path = tree.path(index).filter_map(|node| tree.frame(node));
            let mut path = Vec::from_iter(path.map(String::as_str));
            path.reverse();
            writeln!(out, "{} {}", path.join(";"), node.counts.weight)
                .map_err(|cause| request.write_error(cause))?;
        }
    }
    Ok(())
}

/// The format has no escapes, so whatever it would take for syntax is replaced.
fn frame_text(name: &str) -> String {
    let text = name.replace(';', ":").replace(char::is_control, " ");
    let text = text.trim();
    let is_number = |word: &str| word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    match text.rsplit_once(' ') {
        // Two numbers at the end of a line are the counts of a differential flame graph.
        Some((head, last)) if is_number(last) => format!("{head}_{last}"),
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::frame_text;

    #[test]
    fn a_name_stays_one_frame() {
        assert_eq!(frame_text("<[u8; 4]>::f"), "<[u8: 4]>::f");
        assert_eq!(frame_text("a\r\nb\n"), "a  b");
        assert_eq!(frame_text("stub 12"), "stub_12");
        assert_eq!(frame_text("f(int, char) const"), "f(int, char) const");
    }
}
