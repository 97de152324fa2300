use super::testing::{fuzz, parse};
use super::{Duration, Id, Time, number};

#[test]
fn ids() {
    fuzz(4000, &["0019c2f4a7b3d0e1", "7FFFFFFFFFFFFFFF", "0019c2"], |text| {
        if let Some(range) = Id::with_prefix(text) {
            assert!([range.start(), range.end()].iter().all(|id| id.to_string().starts_with(&text.to_lowercase())));
        }
        parse::<Id>(text).inspect(|id| assert_eq!(id.to_string(), text.to_lowercase())).is_some()
    });
}

#[test]
fn times() {
    let samples = [
        "2030-01-31T23:59:60.123456+01:00",
        "9999-12-31 23:59:59-23:59",
        "-000001-01-01t00:00Z[UTC]",
        "19691231T235959,9Z",
    ];
    fuzz(4000, &samples, |text| {
        let time = parse::<Time>(text);
        // An offset is taken to the nearest second.
        let has_fine_offset = !text.ends_with('Z') && text.rsplit(['+', '-']).next().unwrap().contains(['.', ',']);
        if let Some(oracle) = text.parse::<jiff::Timestamp>().ok().filter(|_| !has_fine_offset) {
            assert_eq!(time, Some(Time(oracle.as_nanosecond().div_euclid(1_000_000) as i64)));
        }
        time.is_some()
    });
}

#[test]
fn durations() {
    fuzz(4000, &["1.5h", "1h30m 15s250ms", "36500d", "90", ".5 s"], |text| {
        let Some(duration) = parse::<Duration>(text) else { return false };
        if let Ok(oracle) = text.parse::<jiff::SignedDuration>() {
            assert!(oracle.as_millis().abs_diff(duration.as_millis().into()) <= 1);
        }
        assert_eq!(duration.to_string().parse(), Ok(duration));
        true
    });
}

#[test]
fn numbers() {
    let mut last = "0".to_owned();
    fuzz(4000, &["-0.0120e+3", "+12.", "1E-400", "123456789012345678901234567890", ".5", "-0"], |text| {
        if !number::is_spelled_by(text) {
            return false;
        }
        let (canonical, float) = (number::canonical(text), |text: &str| text.parse::<f64>().unwrap());
        assert!(float(&canonical) == float(text) && number::compare(&canonical, text).is_eq(), "{canonical}");
        let order = number::compare(text, &last);
        assert!(float(text) == float(&last) || Some(order) == float(text).partial_cmp(&float(&last)), "{last}");
        assert_eq!(order.is_eq(), canonical == number::canonical(&last));
        last = text.into();
        true
    });
}
