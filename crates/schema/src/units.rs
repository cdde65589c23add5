//! Sizes, processor shares and durations, as the stack file writes them.

use std::time::Duration;

/// Splits `1.5Gi` into 1.5 and `Gi`.
fn split(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !(c.is_ascii_digit() || c == '.')).unwrap_or(text.len());
    Some((text[..end].parse().ok()?, &text[end..]))
}

fn whole(amount: f64) -> Option<u64> {
    (1.0..(1u64 << 62) as f64).contains(&amount).then_some(amount.round() as u64)
}

/// Reads `512Mi` or `5G` as bytes.
pub fn bytes(text: &str) -> Result<u64, String> {
    const UNITS: [(&str, u64); 10] = [
        ("", 1),
        ("k", 1000),
        ("K", 1000),
        ("M", 1000u64.pow(2)),
        ("G", 1000u64.pow(3)),
        ("T", 1000u64.pow(4)),
        ("Ki", 1 << 10),
        ("Mi", 1 << 20),
        ("Gi", 1 << 30),
        ("Ti", 1 << 40),
    ];
    split(text)
        .and_then(|(amount, unit)| whole(amount * UNITS.iter().find(|(name, _)| *name == unit)?.1 as f64))
        .ok_or_else(|| "write a size such as 512Mi or 5Gi; the units are Ki, Mi, Gi, Ti, k, M, G and T".into())
}

/// Reads `0.5` or `500m` as thousandths of a processor.
pub fn millicpus(text: &str) -> Result<u64, String> {
    let amount = split(text).and_then(|(amount, unit)| match unit {
        "" => whole(amount * 1000.0),
        "m" => whole(amount),
        _ => None,
    });
    amount
        .filter(|&amount| amount <= 10_000_000)
        .ok_or_else(|| "write a number of processors such as 2, 0.5 or 500m".into())
}

/// Reads `90s`, `1m30s` or `500ms`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let seconds = || {
        let mut rest = text;
        let mut seconds = 0.0;
        loop {
            let (amount, after) = split(rest)?;
            let (unit, after) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
            let scale = match unit {
                "" if rest == text => 1.0,
                "ms" => 0.001,
                "s" => 1.0,
                "m" => 60.0,
                "h" => 3600.0,
                _ => return None,
            };
            seconds += amount * scale;
            rest = after;
            if rest.is_empty() {
                return (seconds <= YEAR).then_some(seconds);
            }
        }
    };
    seconds().map(Duration::from_secs_f64).ok_or_else(|| "write a duration such as 30s, 5m or 1h30m".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_read_as_kubernetes_reads_them() {
        assert_eq!(bytes("1.5Gi"), Ok(3 << 29));
        assert_eq!(bytes("5M"), Ok(5_000_000));
        assert_eq!(millicpus("0.25"), millicpus("250m"));
        assert_eq!(duration("1m30s"), duration("90"));
        assert_eq!(duration("500ms"), Ok(Duration::from_millis(500)));
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for size in ["512m", "5GB", "0", "-1", "", "1e3", "9999999999Ti"] {
            assert!(bytes(size).is_err(), "{size}");
        }
        for time in ["", "1m30", "soon", "-1s", "99999999999999999999h"] {
            assert!(duration(time).is_err(), "{time}");
        }
    }
}
