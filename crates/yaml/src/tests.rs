use shipway_schema::{Problem, Sources};

use super::*;

const LIMITS: Limits = Limits { depth: 32, values: 100_000, text_bytes: 1 << 20 };

fn read(text: &str) -> (Option<Vec<Node>>, Vec<Problem>) {
    let mut problems = Vec::new();
    (parse(text, Sources::default().add("test", text), LIMITS, &mut problems), problems)
}

fn document(text: &str) -> Node {
    let (documents, problems) = read(text);
    assert_eq!(problems, []);
    let [document] = documents.unwrap().try_into().unwrap();
    document
}

fn pairs(node: &Node) -> Vec<String> {
    node.entries().iter().map(|(key, value)| format!("{}={}", key.value, value.text().unwrap_or("?"))).collect()
}

fn refusal(text: &str) -> String {
    let (documents, problems) = read(text);
    assert!(documents.is_none());
    problems[0].message.clone()
}

#[test]
fn scalars_keep_their_spelling() {
    assert_eq!(pairs(&document("{a: no, b: 1.10, c: 0755, d: 72044e0}")), ["a=no", "b=1.10", "c=0755", "d=72044e0"]);
}

#[test]
fn a_file_as_editors_save_it_reads_like_a_clean_one() {
    let text = "\u{feff}---\r\n# empty\r\n---\r\na: |\r\n  x\r\n  y\r\nb: é\r\n...\r\n---\r\n";
    let node = document(text);
    assert_eq!(pairs(&node), ["a=x\ny\n", "b=é"]);
    assert_eq!(&text[node.get("b").unwrap().span.bytes()], "é");
}

#[test]
fn a_written_null_differs_from_nothing() {
    let node = document("a:\nb: null\nc: ~\nd: 'null'");
    let written: Vec<_> =
        node.entries().iter().map(|(_, node)| matches!(node.value, Value::Null { written: true })).collect();
    assert_eq!(written, [false, true, true, false]);
    assert!(node.get("a").is_none());
    assert_eq!(node.get("d").unwrap().text(), Some("null"));
}

#[test]
fn written_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let node = document("x: &x {a: x, b: x}\ny: &y {b: y, c: y}\nz: {<<: [*x, *y], a: z}");
    assert_eq!(pairs(node.get("z").unwrap()), ["b=x", "c=y", "a=z"]);
}

#[test]
fn every_duplicate_key_is_reported() {
    let (documents, problems) = read("a: 1\na: 2\nb: {c: 1, c: 2}");
    assert!(documents.is_some());
    assert_eq!(problems.len(), 2);
}

#[test]
fn an_alias_bomb_is_refused() {
    let mut text = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..30 {
        text += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", "));
    }
    assert!(refusal(&text).contains("more than 100000 values"));
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), vec!["*a"; 200].join(", "));
    assert!(refusal(&wide).contains("more than 1 MiB of text"));
}

#[test]
fn deep_nesting_is_refused_also_through_aliases() {
    assert!(refusal(&format!("{}{}", "[".repeat(100), "]".repeat(100))).contains("deeper than 32"));
    let chain: String = (1..40).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    assert!(refusal(&format!("a0: &a0 x\n{chain}")).contains("deeper than 32"));
    assert!(refusal("a: &a [*a]").contains("alias"));
}
