use data_encoding::{BASE64, BASE64URL};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn knowing(secrets: &[&str]) -> Redactor {
    let redactor = Redactor::default();
    secrets.iter().for_each(|secret| redactor.add(secret));
    redactor
}

#[test]
fn a_secret_is_masked_raw_and_encoded() {
    let redactor = knowing(&["p@ss/w\"ord"]);
    assert_eq!(
        redactor.redact(r#"a p@ss/w"ord b p%40ss%2Fw%22ord c "p@ss/w\"ord""#),
        r#"a [secret] b [secret] c "[secret]""#
    );
    for before in ["", "a", "user:"] {
        let redacted = redactor.redact(&BASE64.encode(format!("{before}p@ss/w\"ord@host").as_bytes()));
        assert!(redacted.contains("[secret]"), "{redacted}");
    }
}

#[test]
fn overlapping_secrets_leave_nothing_between_them() {
    assert_eq!(knowing(&["abcdef", "defghi"]).redact("é abcdefghi é"), "é [secret] é");
    assert_eq!(knowing(&["abcd", "abcdef", "abcdx"]).redact("abcdz abcdef"), "[secret]z [secret]");
}

#[test]
fn each_line_of_four_bytes_is_masked() {
    let redactor = knowing(&["first line\r\n  1234\nend\n"]);
    assert_eq!(
        ["> first line", "pin 1234", "the end"].map(|line| redactor.redact(line)),
        ["> [secret]", "pin [secret]", "the end"]
    );
}

#[test]
fn a_secret_is_masked_without_its_outer_space() {
    let redactor = knowing(&[" hunter two\t"]);
    assert_eq!(redactor.redact("a=hunter two; b=hunter%20two"), "a=[secret]; b=[secret]");
}

#[test]
fn a_colour_code_hides_no_secret_from_the_mask() {
    let redactor = knowing(&["swordfish", "red\x1b[31mherring"]);
    for shown in ["sword\x1b[01;31m\x1b[Kfish", "sword\u{9b}0mfish", "red\x1b[31mherring", "redherring"] {
        assert_eq!(redactor.redact(shown), "[secret]");
        assert!(redactor.finds_secret(shown));
    }
    assert!(!redactor.finds_secret("\x1b[31mplain"));
}

#[test]
fn ordinary_text_and_the_public_parts_of_a_url_stay() {
    let redactor = knowing(&[
        "postgresql://shop-local-orders-a7b6d92d:0f1e2d3c4b5a69788796@postgres:5432/shop-local-orders-a7b6d92d",
    ]);
    let line = "listening on postgres:5432/shop-local-orders-a7b6d92d as postgresql://shop-local-orders-a7b6d92d";
    assert_eq!(redactor.redact(line), line);
}

#[test]
fn a_secret_of_a_mebibyte_is_masked_whole_and_wrapped() {
    let noise: String = (0..1 << 14).map(|count: u32| Digest::of(count.to_string()).to_string()).collect();
    for secret in [noise, "é".repeat(1 << 19)] {
        let redactor = knowing(&[&secret]);
        assert_eq!(redactor.redact(&format!("key {secret}.")), "key [secret].");
        for line in BASE64.encode(secret.as_bytes()).as_bytes().chunks(76) {
            assert_eq!(redactor.redact(str::from_utf8(line).unwrap()), "[secret]");
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_line_of_wrapped_base64_shows_three_bytes_of_a_secret(
        secret in "[!-~é]{4,200}",
        before in "[a-z]{0,90}",
        after in "[a-z\n]{0,9}",
        width in 16..100usize,
        is_for_urls: bool,
    ) {
        let redactor = knowing(&[&secret]);
        let encoding = if is_for_urls { BASE64URL } else { BASE64 };
        let digits = encoding.encode(format!("{before}{secret}{after}").as_bytes());
        let own = (before.len() * 8).div_ceil(6)..(before.len() + secret.len()) * 8 / 6;
        for (index, line) in digits.as_bytes().chunks(width).enumerate() {
            let shared = own.start.max(index * width)..own.end.min((index + 1) * width);
            if shared.len() >= SHORTEST {
                let shown = redactor.redact(&format!("  {}", str::from_utf8(line).unwrap()));
                prop_assert!(!shown.contains(&digits[shared]), "{shown}");
            }
        }
    }
}
