//! Checks that a job's schedule is standard cron.
//!
//! `croner` parses it. Its dialect differs a little from that of a Kubernetes CronJob, and the rest of this file evens that out.

use croner::parser::{CronParser, Seconds, Year};

/// A CronJob takes these in the place of five fields, and only in lowercase.
const NICKNAMES: [&str; 7] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

/// The largest step in each field. A step such as `*/90` in the minutes would not mean what it seems to.
const LARGEST_STEPS: [u32; 5] = [59, 23, 31, 12, 7];

/// Gives the schedule as it is written, since that is what the CronJob gets.
pub(super) fn parse(text: &str) -> Result<String, String> {
    if NICKNAMES.contains(&text) {
        return Ok(text.to_owned());
    }
    let fields: Vec<_> = text.split_whitespace().map(items_of).collect();
    if !is_standard(&fields) {
        return Err("write five cron fields, such as \"0 3 * * *\"".into());
    }
    Ok(text.to_owned())
}

/// The items of a field's list. A CronJob skips an empty one, and reads `?` as `*` in any field.
fn items_of(field: &str) -> Vec<String> {
    field.split(',').filter(|item| !item.is_empty()).map(|item| item.replace('?', "*").to_uppercase()).collect()
}

fn is_standard(fields: &[Vec<String>]) -> bool {
    let has_plain_items = |(items, largest_step): (&Vec<String>, u32)| {
        !items.is_empty() && items.iter().all(|item| is_plain(item, largest_step))
    };
    if fields.len() != LARGEST_STEPS.len() || !fields.iter().zip(LARGEST_STEPS).all(has_plain_items) {
        return false;
    }
    // The option for sloppy ranges allows `5/15`, which means from 5 on.
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    let pattern: Vec<_> = fields.iter().map(|items| items.join(",")).collect();
    parser.parse(&pattern.join(" ")).is_ok()
}

/// Whether an item has only `*`, numbers and names. `croner` also takes `L`, `15W`, `5#2`, `+MON` and `/5`.
fn is_plain(item: &str, largest_step: u32) -> bool {
    let (range, step) = item.split_once('/').unwrap_or((item, "1"));
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
    let is_name = |word: &str| word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    range.split('-').all(|word| word == "*" || is_number(word) || is_name(word))
        && step.parse().is_ok_and(|step: u32| step <= largest_step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn standard_cron_is_kept_as_written() {
        let schedules = [
            "0 3 * * *",
            "*/59 */23 */31 */12 */7",
            "5/15 0-23/2 1,15 jan-Jun MON-fri",
            "59 23 31 12 6",
            "00 03 01 JUL wed",
            "0 0 * * SUN,SAT",
            "0 0 * * sun-sat/2",
            "0 0 * * 1/2",
            "0 0 31 2 0",
            "0 0 * * 1-7",
            "? ? ? ? ?",
            "1,,2, * * * *",
            " 0  3\t* * * ",
        ];
        for schedule in schedules.into_iter().chain(NICKNAMES) {
            assert_eq!(parse(schedule).as_deref(), Ok(schedule));
        }
    }

    #[test]
    fn what_is_not_five_sound_fields_is_refused() {
        let wrong_counts = ["", "* * * *", "0 0 3 * * *", "@every 1h", "TZ=UTC 0 3 * * *"];
        let out_of_range = ["60 * * * *", "* 24 * * *", "* * 0 * *", "* * 32 * *", "* * * 0 *", "* * * 13 *"];
        let malformed = ["a b c d e", "5-1 * * * *", "*/0 * * * *", "*/60 * * * *", ", * * * *", "* * * MON *"];
        for schedule in [&wrong_counts[..], &out_of_range, &malformed].concat() {
            assert!(parse(schedule).is_err(), "{schedule:?}");
        }
    }

    #[test]
    fn what_only_other_dialects_have_is_refused() {
        let days = ["0 0 L * *", "0 0 LW * *", "0 0 15W * *"];
        let weekdays = ["0 0 * * 5#2", "0 0 * * FRIL", "0 0 1 * +MON"];
        let others = ["/5 * * * *", "@reboot", "@DAILY"];
        for schedule in [&days[..], &weekdays, &others].concat() {
            assert!(parse(schedule).is_err(), "{schedule:?}");
        }
    }
}
